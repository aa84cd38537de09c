"""A new project: a job, its test, and everything that deploys it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ackline.bundled import project_root
from ackline.deploy.carried import carried, files
from ackline.deploy.wheel import repack
from ackline.model.errors import InvalidInput

_STARTER = Path(__file__).with_name("starter")


def write_project(folder: Path) -> list[str]:
    """Gives the files' names. Writes nothing if any is there already, except a README or .gitignore."""
    wheel_name, wheel = repack()
    source = project_root()
    contents = {name: (source / name).read_bytes() for name in carried(source) if not name.startswith("jobs/")}
    for name in files(_STARTER, "**/*.in"):
        text = (_STARTER / name).read_bytes().replace(b"@WHEEL@", wheel_name.encode())
        contents[name.removesuffix(".in").replace("gitignore", ".gitignore")] = text
    contents[f"vendor/{wheel_name}"] = wheel

    with _writing():
        # A repository that was just made often has these two.
        if (folder / "README.md").exists():
            del contents["README.md"]
        ignored = folder / ".gitignore"
        if taken := sorted(name for name in contents if (folder / name).exists() and folder / name != ignored):
            raise InvalidInput(f"{folder} already has {', '.join(taken[:3])}; choose a new folder")
        if ignored.exists():
            contents[".gitignore"] = ignored.read_bytes() + b"\n" + contents[".gitignore"]
        return _write(folder, contents)


def copy_job(job: str, folder: Path) -> list[str]:
    """A bundled job, into the project in `folder`, whose own `jobs` package hides ours. Gives the files' names."""
    source = project_root()
    with _writing():
        if not (folder / "jobs/app.py").exists():
            raise InvalidInput(f"there is no jobs/app.py in {folder}; run this at the top of a project")
        for name in (f"jobs/{job}", f"jobs/{job}.py"):
            if (folder / name).exists():
                raise InvalidInput(f"{folder} already has {name}; move it away first")
        return _write(folder, {name: (source / name).read_bytes() for name in files(source, f"jobs/{job}/**/*")})


def _write(folder: Path, contents: Mapping[str, bytes]) -> list[str]:
    for name in contents:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for name, data in contents.items():
        (folder / name).write_bytes(data)
    return sorted(contents)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"the project can't be written: {error.filename}: {error.strerror}") from None
