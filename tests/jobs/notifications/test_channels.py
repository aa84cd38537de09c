import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.live import client

SECRET = "whsec_" + "hush" * 8


def hook(url, **changes):
    return {"kind": "webhook", "url": url, "secret": SECRET} | changes


def test_an_unconfigured_channel_dies_at_once(run, box, monkeypatch):
    monkeypatch.delenv("NOTIFICATION_CHANNELS", raising=False)
    assert run("mail").attempts == 1
    box.assert_dead("rejected", match="channel 'mail' is not configured")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kind": "pigeon"}, "kind is one of ses, sns, webhook"),
        ({"secret": "hush"}, "secret: "),
        ({"secret": "hush-" * 10}, "secret: "),
        ({"secret": []}, "secret: "),
        ({"url": "hush"}, "url: "),
        ({"url": "http://crm.invalid/hush"}, "must start with https://"),
        ({"secrte": SECRET}, "secrte: "),
    ],
)
def test_a_mistake_is_named_without_its_value_and_spares_other_channels(
    run, box, configure, receiver, caplog, changes, message
):
    configure(bad=hook(receiver.url) | changes, good=hook(receiver.url))
    run("bad")
    assert "hush" not in f"{box.assert_dead('rejected', match=message)!r} {caplog.text}"
    assert run("good").state == "succeeded"


@pytest.mark.parametrize("setting", ['{"a": "hush', '["hush"]', '{"a": "hush"}', "hush"])
def test_a_setting_of_the_wrong_shape_is_named_without_its_value(run, box, monkeypatch, setting):
    monkeypatch.setenv("NOTIFICATION_CHANNELS", setting)
    run("a")
    assert "hush" not in repr(box.assert_dead("rejected", match="NOTIFICATION_CHANNELS"))


@pytest.mark.parametrize("by_arn", [False, True])
def test_channels_can_live_in_a_secret(aws, run, receiver, monkeypatch, by_arn):
    channels = json.dumps({"crm": hook(receiver.url)})
    secret = client("secretsmanager", aws.endpoint).create_secret(Name=f"channels/{by_arn}", SecretString=channels)
    monkeypatch.setenv("NOTIFICATION_CHANNELS", secret["ARN"] if by_arn else f"secretsmanager:{secret['Name']}")
    assert run("crm").state == "succeeded"


def test_a_parameter_is_read_again_for_a_new_channel_and_not_for_each_job(aws, run, receiver, monkeypatch):
    ssm = client("ssm", aws.endpoint)
    monkeypatch.setenv("NOTIFICATION_CHANNELS", "ssm:/prod/channels")
    assert "ParameterNotFound" in run("first").error.message
    for name in ("first", "second"):
        value = json.dumps({name: hook(receiver.url)})
        ssm.put_parameter(Name="/prod/channels", Value=value, Type="SecureString", Overwrite=True)
        assert run(name).state == "succeeded"
    assert run("first").state == "succeeded"


@pytest.mark.parametrize("fields", [{"content": {}}, {"content": {"body": "x"}}, {"url": "http://127.0.0.1:1"}])
def test_a_payload_with_no_content_or_a_stray_field_is_invalid(box, fields):
    box.send({"type": "notifications.deliver", "channel": "c", "route": "r", "content": {"text": "t"}} | fields)
    box.drain()
    box.assert_dead("invalid_payload")


def test_a_producer_imports_the_payload_alone():
    program = """
import sys
from jobs.notifications import Notification
assert not {"ackline", "aiobotocore", "aiohttp"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[3])
