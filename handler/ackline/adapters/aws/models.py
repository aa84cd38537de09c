"""Reading the SDK's service models, which is a tenth of a cold start when done as the SDK does it."""

import gzip
from pathlib import Path
from typing import Any

from botocore.loaders import JSONFileLoader, Loader, create_loader
from pydantic_core import from_json


class _PlainJson(JSONFileLoader):  # type: ignore[misc]
    """Gives dicts where the SDK's own builds an `OrderedDict` for each of some 30,000 objects."""

    def load_file(self, file_path: str) -> Any:
        if (plain := Path(f"{file_path}.json")).is_file():
            return from_json(plain.read_bytes())
        if (packed := Path(f"{file_path}.json.gz")).is_file():
            return from_json(gzip.decompress(packed.read_bytes()))
        return None


def loader_for(session: Any) -> Any:
    """It looks wherever the session's own would, AWS_DATA_PATH included."""
    usual = create_loader(session.get_config_variable("data_path"))
    return Loader(usual.search_paths, _PlainJson(), include_default_search_paths=False)
