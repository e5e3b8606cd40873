"""Loads damaged files under a cap on memory and on processor time: `make fuzz-files`.

A case passes if the file loads as what it says, or is refused by an MXNetError that names it and
the place. A case is made from its number alone, so `--first N --count 1` repeats it.
"""

import argparse
import collections
import faulthandler
import random
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import glassnet as mx

from .formats import FORMATS

MOST_SECONDS = 5
MOST_BYTES = 512 * 2**20
"""Of address space, beyond what the process has once it has read a clean file of each format."""


class TooSlow(BaseException):
    pass


def _give_up(*_):
    raise TooSlow(f"it took over {MOST_SECONDS} s of processor time")


def _cap_memory():
    statm = Path("/proc/self/statm")
    if statm.exists():
        limit = int(statm.read_text().split()[0]) * resource.getpagesize() + MOST_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (limit, resource.getrlimit(resource.RLIMIT_AS)[1]))


def attempt(kind, content, draw, path):
    """Whether the file is "loaded" or "refused". Any exception is a finding."""
    path.write_bytes(content)
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    try:
        kind.read(path, content, draw)
    except mx.MXNetError as error:
        message = str(error)
        assert path.stem in message, f"no file is named in: {message}"
        assert re.search(kind.place, message), f"no place is named in: {message}"
        assert not re.search("allocate|MemoryError", message), "it trusted a size"
        assert len(message) < 2000, "the message is too long to read"
        return "refused"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "loaded"


def fuzz(names, numbers, folder):
    """The outcomes, counted by format. Each kind of finding is printed once."""
    path, counts, seen = folder / "d\xe4maged file", collections.Counter(), set()
    for name in names:
        for content in FORMATS[name].samples()[:8]:
            assert attempt(FORMATS[name], content, random.Random(0), path) == "loaded", name
    _cap_memory()
    for number in numbers:
        name, draw = names[number % len(names)], random.Random(number)
        kind = FORMATS[name]
        content = kind.damage(draw.choice(kind.samples()), draw)
        try:
            counts[name, attempt(kind, content, draw, path)] += 1
        except (Exception, TooSlow) as error:
            counts[name, "findings"] += 1
            frames = traceback.extract_tb(error.__traceback__)
            if (key := (name, type(error), frames[-1][:2])) not in seen:
                seen.add(key)
                print(f"\ncase {number}, {name}: {content[:200]!r}")
                print(*traceback.format_list(frames[-4:]), f"{error!r:.500}", sep="", flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", metavar="FORMAT", help=", ".join(FORMATS))
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--first", type=int, default=0)
    options = parser.parse_args()
    names = options.formats or list(FORMATS)
    faulthandler.enable()
    signal.signal(signal.SIGPROF, _give_up)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        counts = fuzz(names, range(options.first, options.first + options.count), Path(folder))
    outcomes = "loaded", "refused", "findings"
    for name in names:
        print(f"{name:16}", *(f"{counts[name, each]:7,} {each}" for each in outcomes))
    loaded, refused, findings = (sum(counts[name, each] for name in names) for each in outcomes)
    print(
        f"{options.count:,} files: {loaded:,} loaded, {refused:,} refused, {findings:,} findings, "
        f"in {time.process_time():.0f} s of processor time"
    )
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main())
