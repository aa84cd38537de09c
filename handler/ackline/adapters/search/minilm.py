"""Embeddings from all-MiniLM-L6-v2 on this machine's CPU: the `semantic` extra."""

import asyncio
import math
import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ackline.model.errors import Refused, Unavailable
from ackline.telemetry.logs import log

_MODEL = "Xenova/all-MiniLM-L6-v2"
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "onnx/model.onnx")
_MOST_CHARS = 1000  # about the 256 tokens that the model is meant for
_REST = 300  # between tries at the download

_loading = threading.Lock()


def local_embedder(setting: str) -> "MiniLM | None":
    """`setting` is "off", a folder that holds the model, or empty to use it wherever the extra is installed."""
    if setting == "off" or not (setting or find_spec("fastembed")):
        return None
    return MiniLM(Path(setting).expanduser() if setting else None)


class MiniLM:
    """Fetches and loads the model on first use, in a thread that carries on if the caller gives up."""

    name = _MODEL

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._thread = ThreadPoolExecutor(1, "ackline-embed")
        self._failure, self._failed_at = "", -math.inf

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        return await asyncio.wrap_future(self._thread.submit(self._embed, texts))

    def _embed(self, texts: Sequence[str]) -> list[list[float]]:
        if not find_spec("fastembed"):
            raise Refused("ACKLINE_SEARCH_MODEL needs the semantic extra; install ackline[semantic], or unset it")
        self._folder = self._folder or self._download()
        with _loading:
            model = _loaded(self._folder, os.getpid())
        return [vector.tolist() for vector in model.embed([text[:_MOST_CHARS] for text in texts], batch_size=4)]

    def _download(self) -> Path:
        """At a fixed revision, files that are in the hub's cache need no request."""
        from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

        if time.monotonic() - self._failed_at > _REST:
            try:
                if not try_to_load_from_cache(_MODEL, _FILES[-1], revision=_REVISION):
                    # With no network this fails at once, where the download would retry for half a minute.
                    get_hf_file_metadata(hf_hub_url(_MODEL, _FILES[0], revision=_REVISION))
                    log.warning("Downloading %s (90 MB, once) to search by meaning", _MODEL)
                paths = [hf_hub_download(_MODEL, name, revision=_REVISION) for name in _FILES]
                return Path(paths[0]).parent
            except Exception as error:  # the hub's, its HTTP library's or the disk's
                self._failure, self._failed_at = type(error).__name__, time.monotonic()
        raise Unavailable(
            f"{_MODEL} could not be downloaded ({self._failure}); check the network and HF_HUB_OFFLINE,"
            " or set ACKLINE_SEARCH_MODEL to a folder that holds it, or to off"
        )


@cache
def _loaded(folder: Path, pid: int) -> Any:
    """Once for each process: the runtime's threads don't survive a fork."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if missing := [name for name in _FILES if not (folder / name).is_file()]:
        raise Refused(f"ACKLINE_SEARCH_MODEL must be off or a copy of {_MODEL}, and {folder} has no {missing[0]}")
    if all(known["model"] != _MODEL for known in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(_MODEL, PoolingType.MEAN, True, ModelSource(hf=_MODEL), dim=384)
    try:
        return TextEmbedding(_MODEL, cache_dir=str(folder), specific_model_path=str(folder))
    except Exception as error:  # the runtime's errors have no base class of their own
        raise Refused(f"the model in {folder} can't be loaded: {error}") from error
