"""What names one version of one package, and how versions are ordered."""

import hashlib
import re
import unicodedata
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from ackline import InvalidInput

_VERSION = re.compile(r"v?(?P<numbers>\d+(\.\d+){0,3})(-(?P<pre>[\w.-]+))?(\+[\w.-]+)?", re.ASCII)
_SLUG_CHARS = 64


def _one_segment(name: str) -> str:
    if not (0 < len(name) <= 100 and name.isprintable()) or name.startswith(".") or {"/", "\\"} & set(name):
        raise ValueError("must be 1 to 100 printable characters, with no slash and no leading dot")
    return name


def _orderable(version: str) -> str:
    if len(version) > 64 or not _VERSION.fullmatch(version):
        raise ValueError("must look like 1.2.0 or 2.0.0-rc.1")
    return version


Name = Annotated[str, AfterValidator(_one_segment)]
Version = Annotated[str, AfterValidator(_orderable)]


class Release(BaseModel):
    model_config = ConfigDict(frozen=True)

    publisher: Name
    name: Name
    version: Version

    @classmethod
    def of(cls, publisher: str, name: str, version: str) -> Self:
        """For what a person typed: a mistake raises `InvalidInput`, in one line."""
        try:
            return cls(publisher=publisher, name=name, version=version)
        except ValidationError as error:
            first = error.errors()[0]
            raise InvalidInput(f"the {first['loc'][0]} {first['input']!r} {first['ctx']['error']}") from None

    @property
    def package(self) -> str:
        return f"{self.publisher}/{self.name}"

    @property
    def label(self) -> str:
        return f"{self.package}@{self.version}"

    @property
    def rank(self) -> str:
        """Text that sorts as Semantic Versioning orders versions: 1.9.0, 1.10.0-rc.1, 1.10.0."""
        parts = _VERSION.fullmatch(self.version)
        assert parts
        numbers = [*parts["numbers"].split("."), "0", "0", "0"][:4]
        stage = "!".join(map(_sortable, parts["pre"].split("."))) if parts["pre"] else "~"
        return f"{'.'.join(map(_sortable, numbers))}-{stage} {self.version}"

    def key(self, file: str) -> str:
        return f"catalog/{self.package}/{self.version}/{file}"


def _sortable(part: str) -> str:
    """A number leads with its length, so that 10 follows 9. A word follows every number."""
    return f"{len(str(int(part))):02}{int(part)}" if part.isdigit() else f"w{part}"


def slug(name: str) -> str:
    """The nearest name that the Agent Skills format allows. A legal name comes back unchanged."""
    plain = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    return "-".join(re.findall("[a-z0-9]+", plain.lower()))[:_SLUG_CHARS].rstrip("-") or fingerprint(name)


def fingerprint(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:8]
