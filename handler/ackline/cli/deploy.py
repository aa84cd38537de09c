"""`ackline init` and `ackline doctor`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from ackline.cli.options import DEFAULT_APP, AppOption, JsonOption, StackOption, load_app
from ackline.cli.terminal import inert, print_json

commands = typer.Typer()


@commands.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")], as_json: JsonOption = False
) -> None:
    """Write a project of your own: a job, its test, a SAM template and Terraform."""
    from ackline.deploy.scaffold import write_project

    written = write_project(folder)
    if as_json:
        print_json({"folder": str(folder), "files": written})
        return
    place = inert(shlex.quote(str(folder)))
    print(f"Wrote {len(written)} files to {place}. Start with jobs/greetings.py, then:\n")
    print(f"  cd {place}\n  make test\n  sam build && sam deploy --guided")


@commands.command()
def doctor(stack: StackOption = None, app: AppOption = DEFAULT_APP, as_json: JsonOption = False) -> None:
    """Check a live stack for settings that lose or repeat jobs. Exits with 1 on an error."""
    import asyncio

    from ackline.adapters.connect import stack_named
    from ackline.deploy.doctor import examine

    named = stack_named(stack)
    findings = asyncio.run(examine(named, load_app(app).definition.program))
    errors = sum(finding.level == "error" for finding in findings)
    if as_json:
        print_json({"stack": named.name, "ok": not errors, "findings": findings})
    else:
        for finding in findings:
            print(inert(f"{finding.level}: {finding.resource}: {finding.problem}\n  fix: {finding.fix}"))
        print(f"Stack {named.name}: {_count(errors, 'error')}, {_count(len(findings) - errors, 'warning')}.")
    raise typer.Exit(1 if errors else 0)


def _count(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number == 1 else 's'}"
