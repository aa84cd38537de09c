from html.parser import HTMLParser

import pytest

from tests.jobs.catalog.uploads import lesson


def titles(manifest):
    return [found["title"] for found in manifest["lessons"]]


@pytest.fixture
def page(catalog):
    def render(body, title="Knots"):
        manifest = catalog.publish({"a.md": lesson(title, body), "b.md": lesson("Next")})
        return catalog.text(manifest, "a.html")

    return render


def test_the_config_orders_the_lessons(catalog):
    manifest = catalog.publish(
        {
            "c/config.yaml": "title: Sailing\nkeywords: wind, rope\nepisodes:\n- b.md\n- a\n",
            "c/index.md": "---\nsite: x\n---\nLearn *to*\nsail.\n\nMore.",
            "c/episodes/a.md": lesson("No"),
            "c/episodes/b.md": lesson("Knots: the basics"),
            "c/episodes/draft.md": lesson("Draft"),
        }
    )
    assert (manifest["kind"], manifest["title"], manifest["description"]) == ("course", "Sailing", "Learn to sail.")
    assert (titles(manifest), manifest["tags"]) == (["Knots: the basics", "No"], ["wind", "rope"])
    assert [path for path in manifest["files"] if path.endswith(".html")] == ["episodes/a.html", "episodes/b.html"]
    assert manifest["warnings"][0] == "episodes/draft.md: left off the course, since it is not listed"


@pytest.mark.parametrize("config", [{}, {"c/config.yaml": "title: Sailing\nepisodes:\n"}])
@pytest.mark.parametrize("folder", ["c/", "c/lessons/"])
def test_with_no_list_file_names_order_them(catalog, folder, config):
    files = {"10-z.md": lesson("Ten"), "2-y.md": "# Two\n", "README.md": "About"}
    assert titles(catalog.publish({folder + path: text for path, text in files.items()} | config)) == ["Two", "Ten"]


@pytest.mark.parametrize(
    ("episodes", "error"),
    [
        ("- a.md\n- gone.md", "config.yaml, line 3: gone.md is listed, but the course has no such Markdown file"),
        ("- ../../a.md", "config.yaml, line 2: ../../a.md is listed, but"),
        ("- a.md\n- a.md", "config.yaml, line 3: a.md is listed twice"),
        ("  a: b", "config.yaml, line 2: episodes must be a list"),
    ],
)
def test_a_wrong_list_names_its_line(catalog, episodes, error):
    assert catalog.refuse({"config.yaml": f"episodes:\n{episodes}\n", "episodes/a.md": lesson("A")}).startswith(error)


class Elements(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.found = []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.found.append((tag, *(name for name, _ in attrs)))


def test_nothing_that_an_author_writes_can_run(page):
    body = (
        "<script>alert(1)</script>\n\n<img src=x onerror=alert(1)> <kbd onclick=alert(1)>k <scr<!-- -->ipt>\n\n"
        "[a](javascript:alert(1)) [b](JaVa&#115;cript:alert(1)) [c](data:text/html,x) <javascript:alert(1)>\n\n"
        '::: x"onload="alert(1)\n```"><script>\n```\n'
        """![](a.png){alt='"><script>'}\n"""
    )
    found = Elements(page(body, title="</title><script>x</script>")).found
    assert set(found[4:]) == {("h1",), ("p",), ("div", "class"), ("pre",), ("code", "class"), ("img", "src", "alt")}


def test_what_real_lessons_use_is_rendered(page):
    html = page(
        "::::: challenge\nPress <kbd>Tab</kbd>.<!-- hidden -->\n:::::\n\n```\n::: kept\n```\n\n"
        "![](fig/a.svg){alt='A knot'}\n\n[on](b.md#top) [out](https://example.org/b.md)\n\n|a|\n|-|\n|b|\n"
    )
    assert '<h1>Knots</h1>\n<div class="challenge">\n<p>Press <kbd>Tab</kbd>.</p>\n</div>' in html
    assert '<p><img src="fig/a.svg" alt="A knot" /></p>' in html
    assert '<a href="b.html#top">on</a> <a href="https://example.org/b.md">' in html
    assert "<code>::: kept" in html
    assert "<td>b</td>" in html


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("x" * 600_000, "a.md: this lesson is over the limit of 512 KiB"),
        ("[a] " * 100 + "\n\n[a]: /" + "x" * 10_000, "a.md: the links would make the page over ten times"),
        (("|a" * 150 + "\n" + "|-" * 150 + "\n" + "a\n" * 150 + "\n") * 200, "a.md: there is too much markup"),
        ("*a* " * 100_000, "a.md: there is too much markup"),
    ],
    ids=["long", "repeated address", "empty cells", "emphasis"],
)
def test_a_lesson_that_would_swell_is_refused(catalog, body, error):
    assert catalog.refuse({"a.md": lesson("A", body)}).startswith(error)
