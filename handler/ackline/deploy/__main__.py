"""Build the current folder's Lambda bundle. infra/Makefile runs this, under the Python that Lambda will use."""

import argparse
import sys
from pathlib import Path

from ackline.deploy.bundle import PLATFORMS, build
from ackline.model.errors import AcklineError

parser = argparse.ArgumentParser(prog="python -m ackline.deploy", description=__doc__)
parser.add_argument("out", type=Path, help="the folder to write")
parser.add_argument("--arch", choices=PLATFORMS, default="arm64")
arguments = parser.parse_args()
try:
    print(build(Path.cwd(), arguments.out, arguments.arch))
except AcklineError as error:
    sys.exit(f"ackline: {error}")
