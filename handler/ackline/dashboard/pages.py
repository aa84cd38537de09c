"""The pages. None of them changes anything."""

from collections import Counter
from collections.abc import Mapping
from typing import cast

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ackline.dashboard import charts
from ackline.dashboard.rendering import Site
from ackline.dashboard.timeline import timeline
from ackline.dashboard.watch import Sample
from ackline.model import limits
from ackline.model.duration import iso
from ackline.model.errors import InvalidInput
from ackline.oncall.display import indented
from ackline.oncall.filters import REASONS, DeadFilter, Match
from ackline.oncall.pacing import DEFAULT_RATE

SHOWN_CHARS = 100 * limits.KB
_CHARTED_CAUSES = 4
_LISTED_CAUSES = 100


def filters_in(given: Mapping[str, str]) -> DeadFilter:
    """A form sends its empty fields too."""
    return cast(DeadFilter, {name: given[name].strip() for name in DeadFilter.__annotations__ if given.get(name)})


class Pages:
    def __init__(self, site: Site) -> None:
        self._render = site.render
        self._watch = site.watch

    def routes(self) -> list[Route]:
        named = [self.causes, self.dead, self.waiting, self.job, self.schedules, self.workers]
        forms = [self.confirm, self.correct, self.send]
        return [Route("/", self.overview), *(Route(f"/{page.__name__}", page) for page in [*named, *forms])]

    async def overview(self, request: Request) -> Response:
        span = request.query_params.get("span", "24h")
        if span not in charts.SPANS:
            raise InvalidInput(f"span must be one of {', '.join(charts.SPANS)}")
        status, grouping, deaths = await self._watch.snapshot()
        causes = grouping.causes(self._watch.stack, _CHARTED_CAUSES)
        counted = Sample(status.at.timestamp(), {lane.name: lane.depth for lane in status.lanes})
        samples = sorted([*self._watch.samples, counted], key=lambda sample: sample.at)
        return self._render(
            request,
            "overview",
            status=status,
            causes=causes,
            cause_count=len(grouping),
            last_hour=sum(at > self._watch.now() - limits.HOUR for at, _ in deaths),
            span=span,
            spans=charts.SPANS,
            deaths=charts.deaths(deaths, [cause.id for cause in causes], charts.SPANS[span], self._watch.now()),
            depths=charts.depths(samples, list(counted.depths)),
        )

    async def causes(self, request: Request) -> Response:
        filters = filters_in(request.query_params)
        snapshot = None if filters else await self._watch.snapshot()
        if snapshot and not snapshot.status.dead.more:
            causes = snapshot.grouping.causes(self._watch.stack)
        else:
            causes = await self._watch.summarise_dead(**filters)
        totals = {"total": sum(cause.count for cause in causes), "cause_count": len(causes)}
        return self._render(
            request, "causes", 200, causes=causes[:_LISTED_CAUSES], filters=filters, reasons=REASONS, **totals
        )

    async def dead(self, request: Request) -> Response:
        filters, after = filters_in(request.query_params), request.query_params.get("after")
        page = await self._watch.list_dead(after=after, **filters)
        return self._render(request, "dead", page=page, after=after, filters=filters, reasons=REASONS)

    async def waiting(self, request: Request) -> Response:
        filters, after = filters_in(request.query_params), request.query_params.get("after")
        page = await self._watch.list_waiting(type=filters.get("type"), lane=filters.get("lane"), after=after)
        return self._render(request, "waiting", page=page, after=after, filters=filters)

    async def job(self, request: Request) -> Response:
        id = request.query_params.get("id", "")
        # An id may have spaces at its ends, but more often they were pasted by accident.
        job = await self._watch.find(id) or await self._watch.show(id.strip() or id)
        return self._render(request, "job", job=job, steps=timeline(job), most=SHOWN_CHARS)

    async def schedules(self, request: Request) -> Response:
        return self._render(request, "schedules", status=(await self._watch.snapshot()).status)

    async def workers(self, request: Request) -> Response:
        return self._render(request, "workers", status=(await self._watch.snapshot()).status)

    async def confirm(self, request: Request) -> Response:
        """The dry run. Its form fixes the filter's times, so that what dies from now on is left out."""
        query, now = request.query_params, self._watch.now()
        if (action := query.get("action")) not in ("replay", "discard"):
            raise InvalidInput("action must be replay or discard")
        filters = filters_in(query)
        if ids := query.getlist("id"):
            fields = [("id", id) for id in ids]
            selection = await self._watch.select_ids(ids)
        elif query.get("all"):
            match = Match.of(filters, self._watch.stack, now)
            fixed = filters | DeadFilter(since=iso(min(match.since, now)), until=iso(min(match.until, now)))
            fields = [("all", "1"), *((name, str(value)) for name, value in fixed.items())]
            selection = await self._watch.select_dead(**fixed)
        else:
            raise InvalidInput("no jobs are selected; tick some first")
        return self._render(
            request,
            "confirm",
            action=action,
            fields=fields,
            filters=filters,
            selection=selection,
            sample=await self._watch.find(selection.ids[-1]) if selection else None,
            types=Counter(target.type for target in selection).most_common(10),
            rate=DEFAULT_RATE,
        )

    async def correct(self, request: Request) -> Response:
        id = request.query_params.get("id", "")
        await self._watch.select_ids(id)
        body = (await self._watch.show(id)).body or ""
        if len(body) > SHOWN_CHARS:
            raise InvalidInput("this payload is too large to edit here; use ackline dead replay ID --payload FILE")
        return self._render(request, "correct", id=id, payload=indented(body), problem=None)

    async def send(self, request: Request) -> Response:
        return self._render(request, "send", form={}, problem=None)
