"""A package's search entry, and the job that writes it again."""

from ackline import Context, NotFound, Reject, job
from jobs.catalog import discovery
from jobs.catalog.messages import ReindexPackage
from jobs.catalog.records import Manifest


async def make_searchable(manifest: Manifest, ctx: Context) -> None:
    """Every version shares its package's key, and the index keeps the one that ranks highest."""
    lines = [manifest.description, manifest.title, *manifest.tags, *(lesson.title for lesson in manifest.lessons)]
    await ctx.index(
        manifest.package,
        "\n".join(dict.fromkeys(lines)),
        title=manifest.name,
        metadata=manifest.model_dump(include={"publisher", "name", "version", "kind"}),
        version=manifest.rank,
    )


@job
async def reindex_package(payload: ReindexPackage, ctx: Context) -> None:
    try:
        manifest = await discovery.highest(ctx.artifacts, payload.publisher, payload.name)
    except NotFound as error:
        raise Reject(str(error)) from None
    await make_searchable(manifest, ctx)
