"""The `ackline` command. Command modules import what they run only when they run it, so that help is quick."""

import sys


def main() -> None:
    try:
        from ackline.cli.root import run
    except ModuleNotFoundError as error:
        sys.exit(f"ackline: the command needs {error.name}; install Ackline with its cli extra")
    run()
