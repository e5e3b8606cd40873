"""Times operators inside their native plans, and the program's own tasks beside them."""

from glassnet.profiler._annotations import Counter, Domain, Event, Frame, Marker, Task, scope
from glassnet.profiler._control import (
    dump,
    dump_profile,
    dumps,
    pause,
    profiler_set_config,
    profiler_set_state,
    resume,
    set_config,
    set_state,
)

__all__ = [
    "Counter", "Domain", "Event", "Frame", "Marker", "Task", "dump", "dump_profile", "dumps",
    "pause", "profiler_set_config", "profiler_set_state", "resume", "scope", "set_config",
    "set_state",
]  # fmt: skip
