import json

import pytest

from tests.deploy.cloudformation import Template, template_text
from tests.deploy.tools import ROOT, run, terraform, tool

pytestmark = pytest.mark.deploy


@pytest.mark.parametrize("extra_lane", [False, True])
def test_cfn_lint(tmp_path, extra_lane):
    (tmp_path / "template.yaml").write_text(template_text(extra_lane))

    assert run(tool("sam", "cfn-lint"), "template.yaml", cwd=tmp_path) == ""


def test_terraform_fmt_and_tflint(tmp_path):
    terraform("fmt", "-check", "-diff", "-recursive", ROOT / "infra", cwd=tmp_path)
    for folder in ("infra", "infra/example"):
        assert run(tool("terraform", "tflint"), f"--chdir={folder}") == ""


def test_checkov(tmp_path):
    """infra/checkov.yaml gives the reason for each check that is skipped."""
    (tmp_path / "template.json").write_text(json.dumps(Template().source, indent=2))  # it can't read YAML's merges
    for source in (ROOT / "infra").glob("*.tf"):
        (tmp_path / source.name).write_text(source.read_text())
    options = ["--skip-download", "--config-file", ROOT / "infra/checkov.yaml", "--directory", tmp_path]

    report = run(tool("checkov"), *options, cwd=tmp_path, env={"CKV_SKIP_PACKAGE_UPDATE_CHECK": "true"})

    assert report.count("Failed checks: 0") == 2, report
    assert "Passed checks: 0" not in report
