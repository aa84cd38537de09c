import json

import pytest

SKILL = """\
apiVersion: dojo/v1
kind: Skill
metadata:
  id: tides
  name: Tide Tables
  version: 1.10
  publisher: acme
  description: "Use when: it ebbs"
  tags: [sea, 2024]
spec:
  content: |
    # Tides
  instructions: Read the table.
"""
LESSONS = [
    {"id": "late", "title": "Late", "contentKind": "video", "content": "https://example.org/v", "sortOrder": 10},
    {"id": "../Early", "title": "Early", "contentKind": "markdown", "content": "*Go* <script>", "sortOrder": 2},
]
COURSE = {"id": "tides", "name": "Tides", "version": "1.0.0", "publisher": "acme", "description": "Sea"}


def course(lessons=LESSONS):
    return json.dumps(COURSE | {"lessons": lessons}, indent="\t")


@pytest.mark.parametrize("suffix", [".yaml", ""])
def test_a_skill_manifest_becomes_a_skill_that_installs(catalog, suffix):
    manifest = catalog.publish(SKILL, suffix=suffix)
    assert (manifest["kind"], manifest["title"], manifest["tags"]) == ("skill", "Tide Tables", ["sea", "2024"])
    assert catalog.text(manifest, "SKILL.md") == (
        '---\nname: "tides"\ndescription: "Use when: it ebbs"\n---\n\n# Tides\n\nRead the table.\n'
    )
    assert manifest["warnings"] == ["the package gives its version as '1.10', and is published under '1.0.0'"]
    assert catalog.publish({"wrapper/skill.yaml": SKILL})["digest"] == manifest["digest"]


@pytest.mark.parametrize("suffix", [".json", ""])
def test_a_course_manifest_becomes_pages_in_sort_order(catalog, suffix):
    manifest = catalog.publish("\ufeff" + course(), suffix=suffix)
    assert [lesson["html"] for lesson in manifest["lessons"]] == ["lessons/early.html", "lessons/late.html"]
    assert "<em>Go</em> &lt;script&gt;" in catalog.text(manifest, "lessons/early.html")
    assert '<a href="https://example.org/v">' in catalog.text(manifest, "lessons/late.html")


def test_lessons_with_no_sort_order_keep_their_place(catalog):
    manifest = catalog.publish(course([lesson | {"sortOrder": None} for lesson in LESSONS]), suffix=".json")
    assert [lesson["title"] for lesson in manifest["lessons"]] == ["Late", "Early"]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (SKILL.replace("v1", "v2"), "skill.yaml, line 1: apiVersion is wrong: Input should be 'dojo/v1'"),
        (SKILL.replace("description", "summary"), "skill.yaml, line 4: metadata.description is missing"),
        (SKILL.replace("  name", "\tname"), "skill.yaml, line 5: this is not valid YAML: it is indented with a tab"),
        (SKILL.partition("  content")[0] + "  other: x", "skill.yaml, line 11: spec needs content or instructions"),
        (SKILL + "---\n" + SKILL, "skill.yaml, line 15: a second YAML document starts here"),
        ('{\n"id": "a",\n}', "course.json, line 3: this is not valid JSON: trailing comma"),
        ('{"a":' + "[" * 9000, "course.json, line 1: this is not valid JSON: recursion limit exceeded"),
        (course([]), "course.json, line 7: lessons is empty"),
        (course([LESSONS[0], {"id": "b"}]), "course.json, line 15: lessons[1].title is missing"),
        (course([LESSONS[0]] * 2), "course.json: lesson ids must differ"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_names_its_line_and_field(catalog, text, error):
    assert catalog.refuse(text, suffix="").startswith(error)
