from itertools import pairwise

import pytest

from jobs.catalog.release import Release, slug

ASCENDING = [
    *("0.9.9", "1.0.0-2", "1.0.0-11", "1.0.0-alpha", "1.0.0-alpha.1", "1.0.0-alpha.beta", "1.0.0-alpha-x"),
    *("1.0.0-beta.2", "1.0.0-beta.11", "1.0.0", "1.0.0.1", "1.0.1+build.9", "v1.2", "1.9.0", "1.10.0"),
    *("2024.01.15", "20240115120000"),
]


def test_ranks_sort_as_versions_do():
    assert all(low < high for low, high in pairwise(Release.of("a", "b", version).rank for version in ASCENDING))


@pytest.mark.parametrize(
    ("name", "legal"),
    [("pdf-2", "pdf-2"), ("Café  Tools_v2!", "cafe-tools-v2"), ("a" * 63 + " b", "a" * 63), ("--x--y", "x-y")],
)
def test_a_slug_is_the_nearest_legal_name(name, legal):
    assert slug(name) == legal


def test_names_with_no_latin_letters_get_different_slugs():
    assert slug("潮汐") != slug("天気") == slug(slug("天気"))
