"""What a project's pyproject.toml says about its bundle."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ackline.model.errors import InvalidInput

_SETTINGS = ("aws-services", "include")


@dataclass(frozen=True, slots=True)
class Project:
    root: Path
    is_ackline: bool
    requirements: tuple[str, ...]  # as uv's arguments
    unpinned: tuple[str, ...]  # packages from this disk, whose version may not change when their code does
    sources: tuple[Path, ...]
    services: tuple[str, ...] | None  # None: the project doesn't say

    @classmethod
    def at(cls, root: Path) -> Self:
        try:
            declared = tomllib.loads((root / "pyproject.toml").read_text("utf-8-sig"))
        except FileNotFoundError:
            raise InvalidInput(f"there is no pyproject.toml in {root}; build from the top of the project") from None
        except ValueError as error:
            raise InvalidInput(f"pyproject.toml: {error}") from None
        settings = declared.get("tool", {}).get("ackline", {})
        if unknown := settings.keys() - _SETTINGS:
            raise InvalidInput(f"pyproject.toml: [tool.ackline] takes {' and '.join(_SETTINGS)}, not {min(unknown)}")
        sources = tuple(dict.fromkeys(root / name for name in ("jobs", *(_names(settings, "include") or ()))))
        for source in sources:
            if not source.exists():
                raise InvalidInput(f"{source} belongs in the bundle, and does not exist")
            if root.resolve().is_relative_to(source.resolve()):
                raise InvalidInput("pyproject.toml: include takes packages and files, not the whole project")
        origins = declared.get("tool", {}).get("uv", {}).get("sources", {})
        group = ["--group=lambda"] if "lambda" in declared.get("dependency-groups", {}) else []
        return cls(
            root=root,
            is_ackline=declared.get("project", {}).get("name") == "ackline",
            requirements=("pyproject.toml", *group),
            unpinned=(
                "ackline",
                *(name for name, origin in origins.items() if "path" in origin or "workspace" in origin),
            ),
            sources=sources,
            services=_names(settings, "aws-services"),
        )


def _names(settings: dict[str, Any], key: str) -> tuple[str, ...] | None:
    if (names := settings.get(key)) is None:
        return None
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InvalidInput(f"pyproject.toml: [tool.ackline] {key} must be a list of strings; got {names!r}")
    return tuple(names)
