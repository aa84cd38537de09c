"""The channels that this consumer's own configuration defines. No error here quotes a setting's value."""

import json
import os
import re
import time
from typing import Any

from pydantic import ValidationError

from ackline import Reject
from jobs.notifications import aws
from jobs.notifications.mail import Mail
from jobs.notifications.topic import Topic
from jobs.notifications.webhook import Webhook

Channel = Mail | Topic | Webhook

SETTING = "NOTIFICATION_CHANNELS"

_KINDS: dict[str, type[Channel]] = {"ses": Mail, "sns": Topic, "webhook": Webhook}
_STORED = re.compile(r"arn:[\w-]+:(secretsmanager|ssm):.+|(secretsmanager|ssm):(.+)")
_KEEP_SECONDS = 60

# Only channels that work are kept, so one that was just added or mended is used at once.
_kept: dict[tuple[str, str], tuple[float, Channel]] = {}


async def channel_named(name: str) -> Channel:
    setting = os.environ.get(SETTING, "").strip() or "{}"
    until, channel = _kept.get((setting, name), (0, None))
    if channel is None or until < time.monotonic():
        channel = _checked(name, _parsed(await _resolved(setting)))
        _kept[setting, name] = time.monotonic() + _KEEP_SECONDS, channel
    return channel


async def _resolved(setting: str) -> str:
    """The setting itself, or the secret or parameter that it names."""
    if not (stored := _STORED.fullmatch(setting)):
        return setting
    service, name = stored[1] or stored[2], stored[3] or setting
    if service == "ssm":
        reply = await aws.call("ssm", "get_parameter", aws.region_of(name), Name=name, WithDecryption=True)
        return str(reply["Parameter"]["Value"])
    reply = await aws.call("secretsmanager", "get_secret_value", aws.region_of(name), SecretId=name)
    return str(reply.get("SecretString", ""))


def _parsed(text: str) -> dict[str, Any]:
    try:
        channels = json.loads(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise Reject(f"{SETTING} must be JSON, or name a secret or parameter that holds JSON: {error}") from None
    if not isinstance(channels, dict):
        raise Reject(f'{SETTING} must be an object of channels by name, such as {{"mail": {{"kind": "ses", …}}}}')
    return channels


def _checked(name: str, channels: dict[str, Any]) -> Channel:
    """Each channel is checked alone, so that a mistake in one doesn't stop the others."""
    if name not in channels:
        raise Reject(f"channel {name!r} is not configured; {SETTING} has {', '.join(channels) or 'none'}")
    fields = channels[name]
    if not isinstance(fields, dict) or not (kind := _KINDS.get(str(fields.pop("kind", None)).strip().lower())):
        raise Reject(f"{SETTING}: channel {name!r} must be an object whose kind is one of {', '.join(_KINDS)}")
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        problems = (f"{problem['loc'][0]}: {problem['msg']}" for problem in error.errors())
        raise Reject(f"{SETTING}: channel {name!r}: {'; '.join(problems)}") from None
