"""The commands, gathered, and the one place where their errors become messages."""

import io
import sys

import typer

from ackline.cli import dashboard, deploy, local, oncall, producer, worker
from ackline.cli.terminal import inert
from ackline.model.errors import AcklineError

root = typer.Typer(
    help="Typed background jobs on SQS and Lambda.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (local, deploy, worker, producer, oncall, dashboard):
    root.add_typer(group.commands)


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        root(prog_name="ackline")
    except AcklineError as error:
        sys.exit(f"ackline: {inert(str(error))}")
