"""The memory through which Python and the native runner speak."""

from __future__ import annotations

import enum

LINE = 16
"""Words between fields that different threads write: two cache lines, which some fetch in pairs."""


class Field(enum.IntEnum):
    """Where the pool's state stands in its array of words."""

    GATE = 0  # the job's number, above the bit OPEN, above the count of workers inside
    KERNEL, FRAME, SLOTS, SHARES, GRAIN, CALLERS_CORE = range(1, 7)
    BUSY = LINE
    THREADS = LINE + 1
    SLEEPING = 2 * LINE
    JOINED = 2 * LINE + 1
    # The addresses of the system's functions. Those that find and choose cores may be zeros.
    LOCK, UNLOCK, WAIT, WAKE_ALL, GIVE_WAY = range(2 * LINE + 2, 2 * LINE + 7)
    GET_CORE, GET_AFFINITY, SET_AFFINITY = range(2 * LINE + 7, 2 * LINE + 10)
    MUTEX = 3 * LINE
    CONDITION = 4 * LINE
    CURSORS = 5 * LINE  # a line for each thread: the next item of its share, and the share's end


class Log(enum.IntEnum):
    """Where things stand in the array of words in which a timed runner records its launches."""

    CLOCK = 0  # its number for `clock_gettime`, or the ticks in a second for a counter
    CAPACITY, COUNT = 1, 2
    RECORDS = 3  # for each launch: its position, and the nanoseconds at its start and its end


RECORD_WORDS = 3
COPIED_BYTES = 2**16
"""In one item of a copy."""
