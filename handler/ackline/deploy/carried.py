"""The files beside the package that its wheel carries. The build hook runs this, so it imports nothing of ours."""

from pathlib import Path

# Named by kind, so that state, variables and plans left in infra/ never travel.
_PATTERNS = (
    "template.yaml",
    "docs/on-call.md",  # the alarms cite it
    "requirements/lambda.txt",
    "infra/Makefile",
    "infra/*.tf",
    "infra/*.tftpl",
    "infra/example/main.tf",
    "jobs/**/*",
)


def carried(root: Path) -> list[str]:
    return [name for pattern in _PATTERNS for name in files(root, pattern)]


def files(root: Path, pattern: str) -> list[str]:
    """Paths from `root`, without bytecode or anything hidden."""
    found = (path.relative_to(root) for path in root.glob(pattern) if path.is_file())
    return sorted(
        path.as_posix() for path in found if not any(part.startswith((".", "__pycache__")) for part in path.parts)
    )
