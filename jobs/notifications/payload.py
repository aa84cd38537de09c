"""All that a producer imports."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator


class Content(BaseModel):
    """Already rendered. Each kind of channel sends the parts that it can carry."""

    model_config = ConfigDict(extra="forbid")

    subject: str = ""
    text: str = ""
    html: str = ""
    data: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.text or self.html or self.data):
            raise ValueError("give text, html or data")
        return self

    @property
    def headline(self) -> str:
        """The subject on one line, with no control characters."""
        spaced = "".join(" " if char < " " or "\x7f" <= char <= "\x9f" else char for char in self.subject)
        return " ".join(spaced.split())


class Notification(BaseModel):
    model_config = ConfigDict(extra="forbid")

    type: Literal["notifications.deliver"] = "notifications.deliver"
    channel: str = Field(min_length=1, max_length=100, description="A name in the consumer's NOTIFICATION_CHANNELS")
    route: str = Field(min_length=1, max_length=500, description="For mail the recipient; otherwise the event's name")
    content: Content
