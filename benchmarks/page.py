"""Puts a run's figures between the two markers of a Markdown page."""

from __future__ import annotations

from pathlib import Path

BEGIN, END = "<!-- begin: written by make bench -->", "<!-- end: written by make bench -->"


def split(page: Path) -> tuple[str, str]:
    """The text before the figures, and the text after them."""
    text = page.read_text("utf-8")
    before, _, rest = text.partition(BEGIN)
    if text.count(BEGIN) != 1 or rest.count(END) != 1:
        raise ValueError(f"{page} needs one {BEGIN} and, after it, one {END}")
    return before, rest.partition(END)[2]


def update(page: Path, figures: str) -> None:
    before, after = split(page)
    partial = page.with_name(f"{page.name}.partial")
    partial.write_text(f"{before}{BEGIN}\n\n{figures}\n\n{END}{after}", "utf-8")
    partial.replace(page)
