import pytest
from botocore.session import get_session

from ackline.adapters.aws.models import loader_for
from ackline.adapters.aws.session import Session
from ackline.model.errors import Refused


def test_models_are_those_that_the_sdk_reads(monkeypatch, tmp_path):
    (tmp_path / "mine.json").write_text('{"name": "é"}', "utf-8")
    monkeypatch.setenv("AWS_DATA_PATH", str(tmp_path))
    ours, usual = loader_for(get_session()), get_session().get_component("data_loader")
    assert ours.load_data("mine") == {"name": "é"}
    assert ours.load_service_model("s3", "service-2") == usual.load_service_model("s3", "service-2")


async def test_an_unknown_profile_is_named_by_the_first_call(monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "mistyped")
    session = Session()
    with pytest.raises(Refused, match="mistyped"):
        await session.call("sqs", "list_queues")
