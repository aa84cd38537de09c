"""Which of botocore's 400-odd service models a bundle keeps. In any doubt, it keeps them all."""

import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from ackline.deploy.sources import Source
from ackline.model.errors import InvalidInput

ACKLINE_SERVICES = frozenset(
    {"bedrock-runtime", "cloudwatch", "dynamodb", "lambda", "s3", "s3vectors", "sqs", "sts"},
)

# These call only Ackline's services, or one that their caller names.
_UNDERSTOOD = ("ackline", "aioboto3", "aiobotocore", "aws_lambda_powertools", "boto3", "botocore", "s3transfer")
_SDK_IMPORT = re.compile(rb"^\s*(?:import|from)\s+(?:aio)?boto(?:3|core)\b", re.MULTILINE)
_MAKES_CLIENTS = "aws_lambda_powertools.utilities"


def prune(bundle: Path, sources: Sequence[Source], declared: Sequence[str] | None) -> str:
    """Keep Ackline's, the `declared` and any that the job code names. Says what was kept."""
    models = {path.name: path for path in (bundle / "botocore" / "data").iterdir() if path.is_dir()}
    if unknown := set(declared or ()) - models.keys():
        raise InvalidInput(f"pyproject.toml: aws-services has {min(unknown)!r}, which is not a botocore service name")
    if declared is None and (doubt := next(_doubts(bundle, sources), None)):
        return f"every AWS service model, since {doubt} (list aws-services under [tool.ackline] to keep fewer)"
    kept = models.keys() & ACKLINE_SERVICES.union(declared or (), *(source.strings() for source in sources))
    for name in models.keys() - kept:
        shutil.rmtree(models[name])
    return f"the AWS service models {', '.join(sorted(kept))}"


def _doubts(bundle: Path, sources: Sequence[Source]) -> Iterator[str]:
    for source in sources:
        if source.computes_a_service_name():
            yield f"{source.name} chooses a service as it runs"
        if any(module.startswith(_MAKES_CLIENTS) for module in source.imports()):
            yield f"{source.name} uses {_MAKES_CLIENTS}"
    own = {source.name for source in sources}
    for path in sorted(bundle.rglob("*.py")):
        inside = path.relative_to(bundle)
        package = inside.parts[0]
        if package not in _UNDERSTOOD and inside.as_posix() not in own and _SDK_IMPORT.search(path.read_bytes()):
            yield f"{package} uses the AWS SDK"
