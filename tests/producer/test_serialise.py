"""A payload reaches its handler with the values that it was sent with."""

import math
from typing import Literal

import pytest
from pydantic import AliasChoices, BaseModel, Field, SecretStr, create_model

from ackline import App, InvalidInput, job
from ackline.testing import Sandbox


class Inner(BaseModel):
    flag: bool = Field(False, serialization_alias="theFlag")


@pytest.mark.parametrize(
    ("annotation", "field", "value"),
    [
        (bool, Field(False, alias="dryRun"), True),
        (bool, Field(False, serialization_alias="dryRun"), True),
        (bool, Field(False, validation_alias="dryRun"), True),
        (int, Field(validation_alias=AliasChoices("userId", "uid")), 7),
        (list[Inner], Field(), [Inner(flag=True)]),
        (float | None, Field(), math.inf),
        (str, Field(), "**********"),
    ],
)
def test_a_field_arrives_unchanged(annotation, field, value):
    model = create_model("Payload", type=(Literal["t"], "t"), value=(annotation, field))
    received = []

    @job
    async def handler(payload: model):
        received.append(payload.value)

    with Sandbox(App([handler])) as sandbox:
        sandbox.dispatch(model.model_validate({"value": value}, by_name=True))
        sandbox.drain()
    assert received == [value]


def test_a_secret_in_a_dict_is_refused():
    with Sandbox(App([])) as sandbox, pytest.raises(InvalidInput, match="Secret"):
        sandbox.dispatch({"type": "t", "logins": [{"password": SecretStr("hunter2")}]})
