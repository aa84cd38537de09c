import pytest
import yaml

from tests.jobs.catalog.uploads import skill

# Each is described as "Ebb and flow", and needs no change for an installer to read it.
AS_WRITTEN = {
    "CRLF": skill("name: tides\ndescription: Ebb and flow").replace("\n", "\r\n"),
    "folded": skill("name: tides\ndescription: >\n  Ebb and\n  flow"),
    "quoted over lines": skill('name: tides\ndescription: "Ebb and\n  flow"'),
    "extra keys": skill("# note\nname: tides\ndescription: Ebb and flow\nallowed-tools: [Read]\nat: 2024-13-45"),
    "alias": skill("name: tides\nsummary: &s Ebb and flow\ndescription: *s"),
    "no body": "---\nname: tides\ndescription: Ebb and flow\n---",
}

# These an installer would drop. Each has its description, and how its warning starts.
MENDED = {
    "colon": (skill("name: tides\ndescription: Use when: it ebbs"), "Use when: it ebbs", "SKILL.md, line 3"),
    "colon below": (skill("name: tides\ndescription: Ebb.\n  Use when: low"), "Ebb. Use when: low", "SKILL.md, line 3"),
    "inner quotes": (skill('name: tides\ndescription: "Say "ebb" now"'), 'Say "ebb" now', "SKILL.md, line 3"),
    "apostrophe": (skill("name: tides\ndescription: 'It's low'"), "It's low", "SKILL.md, line 3"),
    "quotations": (skill('name: tides\ndescription: "Ebb" or "flow"'), '"Ebb" or "flow"', "SKILL.md, line 3"),
    "backtick": (skill("name: tides\ndescription: `ebb` it"), "`ebb` it", "SKILL.md, line 3"),
    "hint": (skill("name: tides\ndescription: Ebb\nargument-hint: [port] [day]"), "Ebb", "SKILL.md, line 4"),
    "nested": (skill("name: tides\ndescription: Ebb\nmetadata:\n  by: @port"), "Ebb", "SKILL.md, line 5"),
    "next line": (skill("name: tides\ndescription:\n  Use when: low"), "Use when: low", "SKILL.md, line 3"),
    "next lines": (skill("name: tides\ndescription:\n  Ebb. Or: so\n  low"), "Ebb. Or: so low", "SKILL.md, line 3"),
    "brackets": (skill("name: tides\ndescription: [TODO: say more]"), "[TODO: say more]", "SKILL.md, line 3"),
    "JSON escapes": (skill('name: tides\ndescription: "\\ud83c\\udf0a \\u00e9"'), "🌊 é", "SKILL.md, line 3"),
    "list item": (skill("name: tides\ndescription: Ebb\nglobs:\n  - *.ts\n  - a"), "Ebb", "SKILL.md, line 5"),
    "repeated": (skill("name: tides\ndescription: Old\ndescription: Ebb"), "Ebb", "SKILL.md, line 3"),
    "number": (skill("name: tides\ndescription: 1e3"), "1e3", None),
    "truth": (skill("name: tides\ndescription: true"), "true", None),
    "unindented": (skill('name: tides\ndescription: "Ebb\nflow"'), "Ebb flow", None),
    "blank first line": ("\n" + skill("name: tides\ndescription: Ebb"), "Ebb", None),
    "spaced fence": ("--- \nname: tides\ndescription: Ebb\n--- \n# Tides\n", "Ebb", None),
    "line separator": (skill("name: tides\ndescription: Ebb\u2028flow\n\t"), "Ebb flow", None),
}


@pytest.mark.parametrize("shape", AS_WRITTEN)
def test_a_sound_skill_is_published_untouched(catalog, shape):
    manifest = catalog.publish({"SKILL.md": AS_WRITTEN[shape]})
    assert (manifest["kind"], manifest["description"], manifest["warnings"]) == ("skill", "Ebb and flow", [])
    assert catalog.text(manifest, "SKILL.md") == AS_WRITTEN[shape]


@pytest.mark.parametrize("shape", MENDED)
def test_front_matter_that_an_installer_would_drop_is_mended(catalog, shape):
    text, description, warning = MENDED[shape]
    manifest = catalog.publish({"SKILL.md": text})
    assert manifest["description"] == description
    assert [found.partition(":")[0] for found in manifest["warnings"]] == ([warning] if warning else [])
    before, header, body = catalog.text(manifest, "SKILL.md").split("---\n")
    assert (before, yaml.safe_load(header)["description"], body) == ("", description, "# Tides\n")
    assert 'name: "tides"' in header


def test_mending_keeps_the_other_fields_and_their_types(catalog):
    manifest = catalog.publish({"SKILL.md": skill("name: tides\ndescription: a: b\nhidden: true\ntools:\n- Read")})
    header = yaml.safe_load(catalog.text(manifest, "SKILL.md").split("---\n")[1])
    assert header == {"name": "tides", "description": "a: b", "hidden": True, "tools": ["Read"]}


BANNER = "<!-- Generated.\nDo not edit. -->\n\n"


def test_a_comment_above_the_front_matter_moves_below_it(catalog):
    manifest = catalog.publish({"SKILL.md": BANNER + skill()})
    assert manifest["warnings"][0].startswith("SKILL.md, line 1: installers need the front matter first")
    assert catalog.text(manifest, "SKILL.md") == skill(
        'name: "tides"\ndescription: "Read a tide table"', f"{BANNER}# Tides\n"
    )


def test_dashes_in_a_value_do_not_end_the_front_matter(catalog):
    text = skill("name: tides\ndescription: |\n  ebb --- flow\n  ---\n  slack")
    assert catalog.publish({"SKILL.md": text})["description"] == "ebb --- flow\n---\nslack"


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (skill("name: Tide_Tables\ndescription: x"), "line 2: the name should be 1 to 64 of a-z"),
        (skill("name: other\ndescription: x"), "gives its name as 'other', and is published under 'tides'"),
        (skill(f"name: tides\ndescription: {'x' * 1025}"), "1,025 characters"),
        (skill("name: tides\ndescription: Post to #ops"), "line 3: the description ends at the #"),
        (skill(body="a\nsee [x](../x/SKILL.md)\n"), "line 6: the link to ../x/SKILL.md leaves the package"),
    ],
)
def test_what_the_author_should_know_is_a_warning(catalog, text, warning):
    assert warning in "\n".join(catalog.publish({"SKILL.md": text})["warnings"])


def test_links_that_stay_inside_or_are_code_are_no_warning(catalog):
    files = {"SKILL.md": skill(body="`[x](../x)` and [y](https://example.org/../y)"), "a/b.md": "[up](../SKILL.md)"}
    assert catalog.publish(files)["warnings"] == []


def test_warnings_are_capped(catalog):
    warnings = catalog.publish({"SKILL.md": skill(body="[x](../x)\n" * 500)})["warnings"]
    assert (len(warnings), warnings[-1]) == (51, "there are more warnings than these 50")


LAUGHS = "a0: &a0 [x]\n" + "\n".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 18))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("# Tides\n", "SKILL.md, line 1: there is no front matter"),
        ("---\nname: tides\n", "SKILL.md, line 1: the front matter is never closed"),
        ("---\n---\n", "SKILL.md: name is missing"),
        (skill("name: tides"), "SKILL.md, line 2: description is missing"),
        (skill("name: tides\ndescription: ' '"), "SKILL.md, line 3: description is empty"),
        (skill("name: tides\ndescription:\n- a"), "SKILL.md, line 4: description must be text"),
        (skill('name: tides\ndescription: "Ebb\nmore: x'), "SKILL.md, line 3: this is not valid YAML"),
        (skill("name: tides\n  description: Ebb"), "SKILL.md, line 3: this is not valid YAML"),
        (skill("name: tides\n# \x07\ndescription: Ebb"), "SKILL.md, line 3: this is not valid YAML"),
        (skill("name: a\ndescription:\xa0b"), "SKILL.md, line 3: this is not valid YAML: there is a no-break space"),
        (skill("- a list"), "SKILL.md, line 2: the content must be a set of fields"),
        (skill("name: tides\ndescription: marée").encode("latin-1"), "SKILL.md, line 3: this is not UTF-8"),
        (skill(LAUGHS), "SKILL.md, line 6: the YAML is over the limit of 40 aliases"),
        (skill("a: &a [*a]"), "SKILL.md, line 2: the YAML is over the limit of 40 aliases"),
        (skill("a: " + "[" * 30_000 + "]" * 30_000), "SKILL.md, line 2: the YAML is over the limit of 32 levels"),
        (skill("a: " + "x" * 70_000), "SKILL.md: the front matter is over the limit"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_fails_at_once_with_file_line_and_cause(catalog, text, error):
    assert catalog.refuse({"SKILL.md": text}).startswith(error)
