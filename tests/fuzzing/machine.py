"""The conditions that a case runs under: an instruction set, threads, and guarded memory.

This is the only part of the fuzzer that reaches into the runtime.
"""

import contextlib
import ctypes
import functools
import mmap
import os
from unittest import mock

import numpy as np

from glassnet.codegen.scheduling import arena
from glassnet.runtime.memory.devices import HOST, Host
from glassnet.runtime.memory.slabs import Slabs
from glassnet.runtime.memory.storage import Array, Storage
from glassnet.runtime.native import host, pool
from glassnet.runtime.plans.workspace import Workspace
from glassnet.runtime.programs import training

LARGEST_BUFFER = 2**30

_pool_of = functools.cache(pool.Pool)
_mprotect = ctypes.CDLL(None, use_errno=True).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def instruction_sets():
    return [target.name for target in host.runnable_targets()]


@contextlib.contextmanager
def configured(case, threads, flip):
    """Each `flip` has guard pages on another side, and other rubbish in new memory."""
    settings = {"GLASSNET_CPU": case.cpu, "GLASSNET_WINOGRAD": str(int(case.winograd))}
    with (
        mock.patch.dict(os.environ, settings),
        mock.patch.object(pool, "shared", return_value=_pool_of(threads)),
        guarded(at_end=flip, shares_cells=threads > 1 or case.seed % 4 > 1),
    ):
        yield


def fenced(nbytes, at_end):
    """Like `Device.allocate`: rubbish between two untouchable pages, and flush with one of them."""
    if nbytes > LARGEST_BUFFER:
        raise MemoryError(f"a small case asks for {nbytes:,} bytes")
    page, room = mmap.PAGESIZE, nbytes + -nbytes % mmap.PAGESIZE
    whole = np.frombuffer(mmap.mmap(-1, room + 2 * page, mmap.MAP_PRIVATE), np.uint8)
    whole[page : page + room] = 0xFF if at_end else 0x7B  # NaN and -1, or huge numbers
    for start in 0, page + room:
        if _mprotect(whole.ctypes.data + start, page, 0):
            raise OSError(ctypes.get_errno(), "mprotect failed")
    start = page + (room - nbytes if at_end else 0)
    return whole[start:], whole.ctypes.data + start


@contextlib.contextmanager
def guarded(at_end, shares_cells=False):
    """Fence every array, arena cell, constant, prepared buffer and saved value on its own.

    A cell is as large as its largest buffer. Without `shares_cells`, it has only one. On an
    emulated GPU the guard pages are the emulator's.
    """

    def allocate(device, nbytes):
        return fenced(nbytes, at_end)

    def laid_out(types, spare, device):
        return Storage(0, device), [Array(*type, device=device) for type in types]

    def resize(self, axes, resize=Workspace.resize):
        resize(self, axes)
        plan = self.plan
        sizes = dict(zip(plan.cell_slots, plan.sizes.evaluate(*axes)[len(plan.size_slots) :]))
        self.cells = _placed(self, sizes)

    def assign_cells(*arguments, assign=arena.assign_cells):
        cells = assign(*arguments)
        return cells if shares_cells else [[buffer] for cell in cells for buffer in cell]

    with (
        mock.patch.object(Host, "allocate", allocate),
        mock.patch.object(Workspace, "resize", resize),
        mock.patch.object(Slabs, "take", lambda self, n: Storage(n, self.device)),
        mock.patch.dict(os.environ, GLASSNET_CACHE_PLANS="0"),
        mock.patch.multiple(arena, ALIGNMENT=1, assign_cells=assign_cells),
        mock.patch.object(training, "_laid_out", laid_out),
    ):
        yield


def _placed(workspace, sizes):
    # A cell may hold several dtypes, and a GPU insists that each is aligned.
    device, unit = workspace._device, 1 if workspace._device is HOST else 8
    blocks = [Storage(nbytes + -nbytes % unit, device) for nbytes in sizes.values()]
    for slot, block in zip(sizes, blocks):
        workspace._frame[slot] = block.address
    return blocks
