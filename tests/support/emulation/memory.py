"""An emulated device's memory.

An address carries its device's tag in bits that no host address has. So the host, or another
device, faults when it uses one. Each block has a guard page at both ends, and touches one of them.
"""

import ctypes
import itertools
import mmap

TAG_SHIFT = 58

_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_numbers = itertools.count()


def tag_of(device):
    return (device + 1) << TAG_SHIFT


def split(address):
    """The device that an address belongs to, or None for the host, and where its bytes are."""
    tag, rest = divmod(address, 1 << TAG_SHIFT)
    return (tag - 1 if tag else None), rest


class Block:
    """Fresh memory is all ones: a NaN to floats, and -1 to indices."""

    def __init__(self, device, nbytes):
        page = mmap.PAGESIZE
        room = -(-nbytes // page) * page
        self._mapping = mmap.mmap(-1, room + 2 * page, flags=mmap.MAP_PRIVATE)
        first = ctypes.addressof(ctypes.c_char.from_buffer(self._mapping)) + page
        for guard in first - page, first + room:
            assert _protect(guard, page, 0) == 0
        start = first if next(_numbers) % 3 == 0 else first + room - nbytes
        ctypes.memset(first, 0xFF, room)
        self.address = tag_of(device) + start
