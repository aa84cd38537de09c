"""`python -m ackline.local.tethered FD ARGUMENT...` is `ackline ARGUMENT...`, ended when the pipe FD closes.

A worker that outlived a killed `ackline dev` would run old code on the next one's stack.
"""

import os
import runpy
import sys
import threading
import traceback
from types import TracebackType

_COMMAND = ("__main__", "runpy", "ackline", "typer", "click", "importlib")


def _end_with(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(1)


def _print_from_import(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
    """Broken code is routine while editing, so its traceback starts at the app's module, not at the command."""
    inner = frames
    while inner and inner.tb_frame.f_globals.get("__name__", "").partition(".")[0] in _COMMAND:
        inner = inner.tb_next
    traceback.print_exception(kind, error, inner or (None if isinstance(error, SyntaxError) else frames))


if __name__ == "__main__":
    sys.excepthook = _print_from_import
    threading.Thread(target=_end_with, args=(int(sys.argv.pop(1)),), daemon=True).start()
    runpy.run_module("ackline", run_name="__main__")
