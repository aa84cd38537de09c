import pytest

from tests.jobs.catalog.uploads import on_disk, skill

PRIVATE = "not for publishing"


@pytest.fixture
def folder(tmp_path):
    files = {"tides/SKILL.md": skill(), "tides/data/ports.csv": "Dover", "tides/.git/config": PRIVATE, "key": PRIVATE}
    return on_disk(tmp_path, files) / "tides"


def is_stored(catalog, text):
    return any(text.encode() in data for data in catalog.stored.values())


def test_a_link_within_the_package_becomes_a_copy(catalog, folder):
    (folder / "AGENTS.md").symlink_to("SKILL.md")
    (folder / "tables").symlink_to("data")
    manifest = catalog.publish_all(folder)[folder]
    assert (catalog.text(manifest, "AGENTS.md"), catalog.text(manifest, "tables/ports.csv")) == (skill(), "Dover")
    assert manifest["warnings"] == []


@pytest.mark.parametrize(
    ("target", "why"),
    [
        ("../key", "that leaves the package"),
        ("..", "that leaves the package"),
        ("gone", "to nothing"),
        ("link", "to nothing"),
        (".git/config", "to something that is never published"),
        (".", "that could lead round in a circle"),
    ],
)
def test_any_other_link_is_left_out_with_a_warning(catalog, folder, target, why):
    (folder / "link").symlink_to(target)
    manifest = catalog.publish_all(folder)[folder]
    assert manifest["files"] == ["SKILL.md", "data/ports.csv"]
    assert manifest["warnings"] == [f"link: left out, since it is a link {why}; put a copy in its place"]
    assert not is_stored(catalog, PRIVATE)


def test_folders_that_link_to_each_other_come_to_an_end(catalog, folder):
    (folder / "more").mkdir()
    (folder / "more/data").symlink_to("../data")
    (folder / "data/more").symlink_to("../more")
    assert catalog.publish_all(folder)[folder]["files"] == ["SKILL.md", "data/ports.csv", "more/data/ports.csv"]


def test_the_skill_file_may_be_kept_elsewhere(catalog, folder):
    (folder / "SKILL.md").rename(folder.parent / "tides.md")
    (folder / "SKILL.md").symlink_to("../tides.md")
    assert catalog.publish_all(folder)[folder]["files"] == ["SKILL.md", "data/ports.csv"]


def test_secrets_are_not_even_uploaded(catalog, folder):
    (folder / ".env").write_text(PRIVATE)
    (folder / "settings").symlink_to(".env")
    warnings = catalog.publish_all(folder)[folder]["warnings"]
    assert sorted(warning.partition(":")[0] for warning in warnings) == [".env", "settings"]
    assert not is_stored(catalog, PRIVATE)
