"""Reading the job code for what it will need on Lambda, so that a gap stops the build and not production."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import PathFinder
from itertools import accumulate
from pathlib import Path
from typing import Self

from ackline.model.errors import InvalidInput

_NOT_ON_LAMBDA = re.compile(r"\b(TYPE_CHECKING|__name__|sys\.platform|sys\.version_info|os\.name)\b")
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

    @property
    def module(self) -> str:
        return self.name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")

    def imports(self) -> set[str]:
        """Dotted names, whose last part may be something in a module."""
        return {name for node in ast.walk(self.tree) for name in self._imported(node)}

    def required_imports(self) -> set[str]:
        """Without those that are for type checkers, scripts or other platforms, or that are allowed to fail."""
        return {name for node in _unguarded(self.tree) for name in self._imported(node)}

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

    def _imported(self, node: ast.AST) -> list[str]:
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            package = self.name.split("/")[: -node.level] if node.level else []
            return [".".join(filter(None, [*package, node.module, alias.name])) for alias in node.names]
        return []


def check_imports(sources: Iterable[Source], bundle: Path) -> None:
    """Follow imports from the handler. Passing tests prove nothing here: their environment holds much more."""
    unvisited = {source.module: source for source in sources}
    if "jobs.app" not in unvisited:
        raise InvalidInput("there is no jobs/app.py, whose lambda_handler is what Lambda calls")
    wanted = [("jobs.app", "Lambda")]
    while wanted:
        name, importer = wanted.pop()
        top = name.partition(".")[0]
        if not (top in sys.stdlib_module_names or top in _IN_LAMBDA or PathFinder.find_spec(top, [str(bundle)])):
            raise InvalidInput(
                f"{importer} imports {top}, which would be missing on Lambda. In pyproject.toml, add its package"
                " to dependencies or, if it is your own code, its path to include under [tool.ackline]"
            )
        for module in accumulate(name.split("."), "{}.{}".format):
            if source := unvisited.pop(module, None):
                wanted += [(each, source.name) for each in sorted(source.required_imports())]


def _unguarded(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.If) and _NOT_ON_LAMBDA.search(ast.unparse(node.test)):
        return
    guards = node.handlers if isinstance(node, ast.Try) else node.items if isinstance(node, ast.With) else []
    for guard in guards:
        if any(getattr(part, "id", None) in ("ImportError", "ModuleNotFoundError") for part in ast.walk(guard)):
            return
    yield node
    for child in ast.iter_child_nodes(node):
        yield from _unguarded(child)
