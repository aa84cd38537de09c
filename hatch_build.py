"""Puts the project's own files in the wheel. An editable install reads them in place, so it gets no copy."""

import runpy
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CarryProject(BuildHookInterface):
    def initialize(self, version, build_data):
        if version != "editable":
            root = Path(self.root)
            carried = runpy.run_path(str(root / "handler/ackline/deploy/carried.py"))["carried"]
            build_data["force_include"] |= {str(root / name): f"ackline/_project/{name}" for name in carried(root)}
