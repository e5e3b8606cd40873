"""Running totals by name, and their table and JSON in the layout that MXNet prints."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass

from glassnet._support.errors import ArgumentError

MOST_ROWS = 10_000
OTHERS = "(others)"
"""The category and name under which new names are counted once there are `MOST_ROWS`."""

_ORDERS = ("total", "avg", "min", "max", "count")
_COLUMNS = {
    "Time": {
        "Total": "Time (ms)", "Min": "Min Time (ms)", "Max": "Max Time (ms)", "Avg": "Avg Time (ms)"
    },
    "Counters": {"Total": "Sum", "Min": "Min", "Max": "Max", "Avg": "Avg"},
    "Memory": {"Min": "Min Use  (kB)", "Max": "Max Use  (kB)", "Avg": "Avg Use  (kB)"},
}  # fmt: skip
"""For each kind of row, its keys in JSON with their headings in a table."""


@dataclass
class _Row:
    count: int = 0
    total: float = 0
    min: float = math.inf
    max: float = -math.inf

    @property
    def avg(self) -> float:
        return self.total / self.count

    def numbers(self, kind: str) -> dict[str, float]:
        return {key: getattr(self, key.lower()) for key in _COLUMNS[kind]}


class Statistics:
    def __init__(self) -> None:
        self._rows: dict[tuple[str, str, str], _Row] = {}

    def add_time(self, category: str, name: str, nanoseconds: float) -> None:
        self._add("Time", category, name, nanoseconds / 1e6)

    def add_value(self, category: str, name: str, value: float) -> None:
        self._add("Counters", category, name, value)

    def add_memory(self, category: str, name: str, nbytes: int) -> None:
        self._add("Memory", category, name, nbytes / 1e3)

    def _add(self, kind: str, category: str, name: str, value: float) -> None:
        key = kind, category, name
        if key not in self._rows and len(self._rows) >= MOST_ROWS:
            key = kind, OTHERS, OTHERS
        row = self._rows.setdefault(key, _Row())
        row.count, row.total = row.count + 1, row.total + value
        row.min, row.max = min(row.min, value), max(row.max, value)

    def text(self, format: str, sort_by: str, ascending: bool) -> str:
        if format not in ("table", "json"):
            raise ArgumentError(f"format must be 'table' or 'json', not {format!r}")
        if sort_by not in _ORDERS:
            raise ArgumentError(f"sort_by must be one of {', '.join(_ORDERS)}, not {sort_by!r}")
        sections: dict[tuple[str, str], dict[str, _Row]] = {}
        rows = sorted(self._rows.items(), key=lambda item: getattr(item[1], sort_by))
        for (kind, category, name), row in rows if ascending else reversed(rows):
            sections.setdefault((category, kind), {})[name] = row
        return (_json if format == "json" else _table)(dict(sorted(sections.items())))


def _json(sections: dict[tuple[str, str], dict[str, _Row]]) -> str:
    found: dict[str, dict[str, object]] = {kind: {} for kind in _COLUMNS}
    for (category, kind), rows in sections.items():
        found[kind][category] = {
            name: {"Count": r.count, **r.numbers(kind)} for name, r in rows.items()
        }
    return json.dumps({**found, "Unit": {"Time": "ms", "Memory": "kB"}}, indent=4)


def _table(sections: dict[tuple[str, str], dict[str, _Row]]) -> str:
    lines = ["", "Profile Statistics:"]
    for (category, kind), rows in sections.items():
        headings = ("Name", "Total Count", *_COLUMNS[kind].values())
        cells = [headings, ["-" * len(heading) for heading in headings]]
        cells += [  # to the nanosecond, as a small kernel takes less than a microsecond
            [_one_line(name), str(r.count), *(f"{x:.6f}" for x in r.numbers(kind).values())]
            for name, r in rows.items()
        ]
        width = max(24, *(len(name) for name, *_ in cells))
        lines += [_one_line(category), "=" * 17]
        lines += [f"{name:{width}}{''.join(f' {c:>16}' for c in rest)}" for name, *rest in cells]
        lines.append("")
    return "\n".join(lines) + "\n"


def _one_line(name: str) -> str:
    return name if name.isprintable() else repr(name)
