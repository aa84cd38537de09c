"""Where `jobs/`, `infra/` and `template.yaml` are: inside the installed wheel, or at the top of a checkout."""

from pathlib import Path


def project_root() -> Path:
    package = Path(__file__).resolve().parent
    carried = package / "_project"
    return carried if carried.is_dir() else package.parent.parent
