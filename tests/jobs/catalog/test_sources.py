import pytest

from ackline import InvalidInput
from jobs.catalog.sources import find_packages
from tests.jobs.catalog.compiler.test_dojo import SKILL, course
from tests.jobs.catalog.uploads import lesson, on_disk, skill, tarred


def named(name):
    return skill(f"name: {name}\ndescription: x")


def found(folder, *paths):
    return {str(source.path.relative_to(folder)): source.name for source in find_packages(paths or [folder])}


def test_a_tree_gives_every_kind_of_package_under_its_own_name(tmp_path):
    files = {
        "README.md": "About",
        "config.yaml": "title: not a course",
        ".claude/skills/folder/SKILL.md": named("Own Name"),
        ".claude/skills/folder/nested/SKILL.md": named("nested"),
        ".claude/skills/folder/asset.zip": "",
        "node_modules/x/SKILL.md": named("vendored"),
        "Broken One/SKILL.md": "no front matter",
        "sailing/episodes/1.md": lesson("A"),
        "packed-1.2.tar.gz": tarred({"SKILL.md": named("packed")}),
        "chinese/SKILL.md": named("潮汐"),
        "dojo/skill.yaml": SKILL,
        "dojo/course.json": course(),
    }
    assert found(on_disk(tmp_path, files)) == {
        ".claude/skills/folder": "own-name",
        "Broken One": "broken-one",
        "sailing": "sailing",
        "packed-1.2.tar.gz": "packed",
        "chinese": "chinese",
        "dojo/skill.yaml": "tides",
        "dojo/course.json": "tides-course",
    }


def test_a_repositorys_other_folders_are_not_taken_for_courses(tmp_path, catalog):
    files = {
        "skills/tides/SKILL.md": skill(),
        ".github/ISSUE_TEMPLATE/config.yml": "blank_issues_enabled: false",
        ".github/ISSUE_TEMPLATE/bug.md": lesson("A bug"),
        "specs/config.yaml": "schema: 1",
        "specs/project.md": "# Project",
        "tasks/lessons/learnt.md": "# Learnt",
    }
    assert found(on_disk(tmp_path, files)) == {"skills/tides": "tides"}
    assert catalog.publish(files)["files"] == ["SKILL.md"]


def test_a_folder_that_only_links_to_a_skill_file_is_that_skill(tmp_path):
    on_disk(tmp_path, {"skills/tides/SKILL.md": skill()})
    (tmp_path / ".agent/tides").mkdir(parents=True)
    (tmp_path / ".agent/tides/SKILL.md").symlink_to("../../skills/tides/SKILL.md")
    assert found(tmp_path) == {"skills/tides": "tides"}


def test_packages_that_claim_one_name_are_told_apart(tmp_path):
    files = {f"{folder}/SKILL.md": named("pdf") for folder in ("a/pdf", "b/pdf", "reader")}
    assert found(on_disk(tmp_path, files)) == {"a/pdf": "pdf", "b/pdf": "b-pdf", "reader": "reader"}


def test_versions_of_one_dojo_package_share_its_name(tmp_path):
    on_disk(tmp_path, {"old/skill.yaml": SKILL, "new/skill.yaml": SKILL.replace("1.10", "2.0")})
    assert [source.release().label for source in find_packages([tmp_path])] == ["acme/tides@2.0", "acme/tides@1.10"]


def test_a_package_that_is_given_twice_or_linked_is_found_once(tmp_path):
    on_disk(tmp_path, {"real/SKILL.md": skill(), "links/README.md": ""})
    (tmp_path / "links/tides").symlink_to(tmp_path / "real")
    assert found(tmp_path, tmp_path / "links", tmp_path / "real") == {"links/tides": "tides"}


@pytest.mark.parametrize(("path", "error"), [("gone", "there is no file or folder"), (".", "there is no package in")])
def test_a_path_with_no_package_is_an_error(tmp_path, path, error):
    with pytest.raises(InvalidInput, match=error):
        find_packages([tmp_path / path])
