"""Embeddings from Amazon Titan Text Embeddings V2, on Bedrock."""

import asyncio
import json
from collections.abc import Sequence

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from ackline.adapters.aws.session import CALL_TIMEOUT, Session, translated
from ackline.model.errors import Refused

DIMENSIONS = 512

# Titan refuses more than 8,192 tokens, and its tokenizer is not published. A character can be several tokens,
# but a token is never less than a byte.
_MOST_BYTES = 8000


class _Reply(BaseModel):
    embedding: list[FiniteFloat] = Field(min_length=DIMENSIONS, max_length=DIMENSIONS)


class Titan:
    name = "amazon.titan-embed-text-v2:0"

    def __init__(self, session: Session) -> None:
        self._session = session

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        return [await self._embed(text) for text in texts]

    async def _embed(self, text: str) -> list[float]:
        start = text.encode()[:_MOST_BYTES].decode(errors="ignore")
        with translated("bedrock-runtime invoke_model"):
            async with asyncio.timeout(CALL_TIMEOUT):
                reply = await self._session.call(
                    "bedrock-runtime",
                    "invoke_model",
                    modelId=self.name,
                    contentType="application/json",
                    accept="application/json",
                    body=json.dumps({"inputText": start, "dimensions": DIMENSIONS, "normalize": True}),
                )
                async with reply["body"]:
                    body = await reply["body"].read()
        try:
            return _Reply.model_validate_json(body).embedding
        except ValidationError:
            raise Refused(
                f"Bedrock's reply holds no embedding of {DIMENSIONS} numbers;"
                " on an emulator, set ACKLINE_SEARCH to sqlite:PATH"
            ) from None
