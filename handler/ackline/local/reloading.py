"""A worker in a child process, started again when the code changes or it crashes."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any, NamedTuple

from watchfiles import PythonFilter, watch

from ackline.model.errors import InvalidInput

DRAIN_TIMEOUT = 2
TICK_EVERY = 5
STARTED = "worker_started"
_STOP_TIMEOUT = DRAIN_TIMEOUT + 8


class Output(NamedTuple):
    record: Callable[[dict[str, Any]], None]  # a line of the worker's structured log
    text: Callable[[str], None]  # anything else that it prints
    note: Callable[[str], None]  # what happens to the worker itself


def keep_running(arguments: Sequence[str], environ: Mapping[str, str], output: Output, stop: threading.Event) -> None:
    """Run `ackline worker` with `arguments` until `stop` is set, watching the current folder."""
    root = Path.cwd()
    sources = PythonFilter()
    looks = watch(
        root,
        # Relative, or a project that is itself inside a folder such as node_modules would be ignored whole.
        watch_filter=lambda change, path: sources(change, os.path.relpath(path, root)),
        stop_event=stop,
        rust_timeout=250,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    try:
        next(looks, None)  # watch first, so that no edit falls between the worker's imports and the watch
    except OSError as error:
        raise InvalidInput(
            f"{root} can't be watched for changes ({error}); run this in your project's folder"
        ) from None

    worker: _Worker | None = _Worker(arguments, environ, output)
    try:
        for changes in looks:
            if changed := sorted({path for _, path in changes}):
                others = f" and {len(changed) - 1} more" if len(changed) > 1 else ""
                output.note(f"{os.path.relpath(changed[0], root)}{others} changed; reloading")
                if worker:
                    worker.stop()
                _forget_bytecode(changed)
                worker = _Worker(arguments, environ, output)
            elif worker and worker.ended:
                ending = worker.stop()
                if worker.started:
                    output.note(f"The worker {ending}; starting it again")
                    worker = _Worker(arguments, environ, output)
                else:
                    output.note("The worker could not start. Jobs will wait, and it will try again when code changes")
                    worker = None
    finally:
        if worker:
            worker.stop()


def _forget_bytecode(sources: Sequence[str]) -> None:
    """Python trusts cached bytecode while the source has the same size and was saved in the same second."""
    for source in sources:
        with suppress(OSError):
            Path(cache_from_source(source)).unlink()


class _Worker:
    def __init__(self, arguments: Sequence[str], environ: Mapping[str, str], output: Output) -> None:
        self.started = False
        self._output = output
        far_end, self._tether = os.pipe()
        pace = ["--drain-timeout", str(DRAIN_TIMEOUT), "--tick-every", str(TICK_EVERY)]
        self._process = subprocess.Popen(
            [sys.executable, "-uP", "-m", "ackline.local.tethered", str(far_end), "worker", *pace, *arguments],
            env={**environ, "PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="backslashreplace",
            pass_fds=[far_end],
            start_new_session=True,  # Ctrl-C would reach it as well, and a second signal means "exit now"
        )
        os.close(far_end)
        self._reader = threading.Thread(target=self._relay, daemon=True)
        self._reader.start()

    @property
    def ended(self) -> bool:
        return self._process.poll() is not None

    def stop(self) -> str:
        """Gives how it ended."""
        self._process.terminate()
        try:
            code = self._process.wait(_STOP_TIMEOUT)
        except subprocess.TimeoutExpired:
            self._process.kill()
            code = self._process.wait()
        os.close(self._tether)
        self._reader.join(2)  # a process that a handler started may hold the pipe open
        return f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"

    def _relay(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                try:
                    record = json.loads(line)
                except (ValueError, RecursionError):
                    record = None
                match record:
                    case {"_aws": _}:  # metrics
                        pass
                    case {"level": str(), "message": _}:
                        self.started |= record.get("action") == STARTED
                        self._output.record(record)
                    case _:
                        self._output.text(line.rstrip("\n"))
