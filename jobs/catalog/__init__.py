"""A catalog of skills and courses. Start at `compile.py`, the job; docs/catalog.md is the manual."""
