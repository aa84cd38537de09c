"""The demo's two jobs that go wrong on purpose."""

from typing import Literal

from pydantic import BaseModel

from ackline import Context, job

_RATES = {"EUR": 1.0, "USD": 0.9}


class ChargeCard(BaseModel):
    type: Literal["demo.charge"] = "demo.charge"
    order: str


class LookUpRate(BaseModel):
    type: Literal["demo.rate"] = "demo.rate"
    currency: str


@job(backoff="1s")
async def charge_card(payload: ChargeCard, ctx: Context) -> dict[str, str]:
    if ctx.attempt == 1:
        raise ConnectionError("the bank did not answer")
    return {"charged": payload.order}


@job(backoff=0)
async def look_up_rate(payload: LookUpRate) -> float:
    return _RATES[payload.currency]
