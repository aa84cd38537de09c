"""Reading the job code for what it will need on Lambda, so that a gap stops the build and not production."""

import ast
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Self

from ackline.model.errors import InvalidInput

_CLIENT_MAKERS = ("client", "resource", "create_client")
_IN_LAMBDA = ("awslambdaric", "snapshot_restore_py")  # its boto3 doesn't count: that wouldn't match our botocore


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    tree: ast.Module

    @classmethod
    def read(cls, path: Path, bundle: Path) -> Self:
        name = path.relative_to(bundle).as_posix()
        try:
            return cls(name, ast.parse(path.read_bytes(), name))
        except SyntaxError as error:
            raise InvalidInput(f"{name}, line {error.lineno}: {error.msg}") from None

    def imports(self) -> set[str]:
        return {module for node in ast.walk(self.tree) for module in _imported(node)}

    def required_imports(self) -> set[str]:
        """Without those under `if`, or a `try` that expects them to be missing."""
        return set(_unguarded(self.tree))

    def strings(self) -> set[str]:
        constants = (node.value for node in ast.walk(self.tree) if isinstance(node, ast.Constant))
        return {value for value in constants if isinstance(value, str)}

    def computes_a_service_name(self) -> bool:
        for call in ast.walk(self.tree):
            if not isinstance(call, ast.Call):
                continue
            if (getattr(call.func, "attr", None) or getattr(call.func, "id", None)) in _CLIENT_MAKERS:
                given = [*call.args, *(each.value for each in call.keywords if each.arg in ("service_name", None))]
                if given and not isinstance(given[0], ast.Constant):
                    return True
        return False


def check_imports(sources: Iterable[Source], bundle: Path) -> None:
    """A development environment holds much that the bundle doesn't, so passing tests prove nothing here."""
    for source in sources:
        for module in sorted(source.required_imports()):
            top = module.partition(".")[0]
            if top in sys.stdlib_module_names or top in _IN_LAMBDA or PathFinder.find_spec(top, [str(bundle)]):
                continue
            raise InvalidInput(
                f"{source.name} imports {top}, which would be missing on Lambda. In pyproject.toml, add its package"
                " to dependencies or, if it is your own code, its path to include under [tool.ackline]"
            )


def _imported(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom) and not node.level:
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return []


def _unguarded(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.If):
        return
    guards = node.handlers if isinstance(node, ast.Try) else node.items if isinstance(node, ast.With) else []
    for guard in guards:
        if any(getattr(part, "id", None) in ("ImportError", "ModuleNotFoundError") for part in ast.walk(guard)):
            return
    yield from _imported(node)
    for child in ast.iter_child_nodes(node):
        yield from _unguarded(child)
