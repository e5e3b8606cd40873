"""Empty the cache of compiled kernels and plans."""

from __future__ import annotations

import argparse
import os
from collections.abc import Collection

from glassnet._support.errors import MXNetError
from glassnet._support.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action", choices=["clear"], help="delete the entries, and no other file in their folder"
    )


def main(options: argparse.Namespace) -> None:
    from glassnet.runtime import cache

    entries = cache.entries()
    for path in entries:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise MXNetError(f"cannot delete {path}: {error.strerror}") from None
    print(printable(f"deleted {amount(entries.values())}, from {cache.directory()}"))


def amount(entries: Collection[os.stat_result]) -> str:
    megabytes = sum(entry.st_size for entry in entries) / 2**20
    return f"{len(entries):,} file{'s' * (len(entries) != 1)}, {megabytes:.1f} MB"
