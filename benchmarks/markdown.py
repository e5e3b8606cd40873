"""Tables that read well both in a terminal and as Markdown."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

MISSING = "-"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The first column is aligned to the left, and the others to the right."""
    lines = [[cell.replace("|", "\\|") for cell in row] for row in (header, *rows)]
    first, *others = (max(3, *map(len, column)) for column in zip(*lines))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in others)])
    padded = ([name.ljust(first), *map(str.rjust, cells, others)] for name, *cells in lines)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def figure(value: float) -> str:
    """Three significant digits, or all those before the point."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"
