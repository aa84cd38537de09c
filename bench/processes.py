"""Starting and ending the processes that are timed."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile
from typing import Any

from bench.rows import NotDone
from bench.standin import ROOT


@contextmanager
def python(arguments: Sequence[str], *, piped: bool = False, **environ: str) -> Iterator[subprocess.Popen[str]]:
    """Its output goes to a file, which is shown if it fails. It ends with the block, and so do its children."""
    with TemporaryFile("w+") as log:
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE if piped else log, "stderr": log, "text": True}
        command = [sys.executable, *arguments]
        with subprocess.Popen(command, cwd=ROOT, env=os.environ | environ, process_group=0, **options) as process:
            try:
                yield process
            except NotDone as failure:
                log.seek(0)
                if process.poll() is not None or not piped:
                    failure.add_note(f"python {' '.join(arguments)} printed:\n{log.read()[-3000:]}")
                raise
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def hosted(address: str, flags: Sequence[str] = (), **environ: str) -> Iterator[Callable[[Any], dict[str, Any]]]:
    """Gives a way to call `MODULE:FUNCTION` in a process of its own. See host.py."""
    with python([*flags, "-m", "bench.host", address], piped=True, **environ) as process:

        def call(event: Any) -> dict[str, Any]:
            print(json.dumps(event), file=process.stdin, flush=True)
            reply = process.stdout.readline()
            if not reply:
                raise NotDone(f"{address} ended with status {process.wait()}")
            return json.loads(reply)

        yield call
