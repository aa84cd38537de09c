"""Making uploads, and publishing them with a hand-written message."""

import asyncio
import io
import json
import tarfile
import zipfile
from pathlib import Path

import pytest

from ackline import Client
from ackline.testing import Sandbox
from jobs.app import app
from jobs.catalog.publishing import publish
from jobs.catalog.sources import find_packages

SHARED = Path(__file__).parents[4] / "shared/packages"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the third-party packages are not beside the checkout")


def skill(header="name: tides\ndescription: Read a tide table", body="# Tides\n"):
    return f"---\n{header}\n---\n{body}"


def lesson(title, body="Text.\n"):
    return f"---\ntitle: {title}\n---\n{body}"


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


def zipped(files, modes=None, compression=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path, content in files.items():
            info = zipfile.ZipInfo(path, (2020, 2, 2, 2, 2, 2))
            info.external_attr = (modes or {}).get(path, 0o100600) << 16
            archive.writestr(info, _bytes(content), compression, 1)
    return data.getvalue()


def tarred(files, mode="w:gz", **facts):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for path, content in files.items():
            info = tarfile.TarInfo(path).replace(mtime=99)
            info.size = len(_bytes(content))
            for name, value in facts.items():
                setattr(info, name, value)
            archive.addfile(info, io.BytesIO(_bytes(content)))
    return data.getvalue()


def on_disk(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(_bytes(content))
    return folder


class Catalog(Sandbox):
    def __init__(self):
        super().__init__(app)
        self.count = 0

    def submit(self, upload, name="tides", version="1.0.0", publisher="acme", suffix=".zip"):
        """`upload` is bytes, text, or the files to zip. Gives the job's id."""
        self.count += 1
        source = f"uploads/{self.count}{suffix}"
        self.memory.store.objects[source] = zipped(upload) if isinstance(upload, dict) else _bytes(upload)
        return self.send(
            {"type": "catalog.compile", "publisher": publisher, "name": name, "version": version, "source": source}
        )

    def record(self, file, name="tides", version="1.0.0"):
        return json.loads(self.stored[f"catalog/acme/{name}/{version}/{file}.json"])

    def publish(self, upload, **options):
        """As a version of its own. Gives the manifest."""
        job, version = self._compile(upload, options)
        assert job.state == "succeeded", job.error
        assert self.record("status", version=version)["status"] == "published"
        return self.record("manifest", version=version)

    def publish_all(self, *paths):
        """As the command does. Gives each package's manifest, by its path."""
        releases = {source: source.release("acme") for source in find_packages(paths)}
        for source, release in releases.items():
            asyncio.run(publish(Client(self.ports), source, release))
        self.drain()
        assert self.dead == []
        return {source.path: self.record("manifest", found.name, found.version) for source, found in releases.items()}

    def refuse(self, upload, **options):
        """Gives the error in the version's status."""
        job, version = self._compile(upload, options)
        assert (job.state, job.reason, job.attempts) == ("dead", "rejected", 1), job.error
        status = self.record("status", version=version)
        assert status["status"] == "failed"
        return status["error"]

    def artifact(self, manifest):
        return zipfile.ZipFile(io.BytesIO(self.stored[manifest["artifact"]]))

    def text(self, manifest, path):
        return self.artifact(manifest).read(path).decode()

    def _compile(self, upload, options):
        version = f"1.0.{self.count}"
        id = self.submit(upload, version=version, **options)
        self.drain()
        return self.find(id), version
