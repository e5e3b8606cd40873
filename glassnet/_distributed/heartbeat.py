"""Tells a rank that is slow from one that cannot be reached, which MPI would wait for alike."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from glassnet._distributed import launcher

_BEAT, _FAREWELL = range(2)
_SECONDS_PER_BEAT = 1


class Heartbeat:
    """A thread that sends a beat to the next rank each second, and listens for the previous one's.

    It counts its own beats in place of the time, so a job that is suspended as a whole lives on.
    """

    def __init__(self, mpi: Any, patience: int, waiting_in: Callable[[], str | None]) -> None:
        self._mpi, self._patience, self._waiting_in = mpi, patience, waiting_in
        self._ring = ring = mpi.COMM_WORLD.Dup()
        self._next, self._previous = (ring.rank + 1) % ring.size, (ring.rank - 1) % ring.size
        self._is_stopping = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="glassnet-heartbeat", daemon=True)
        self._thread.start()
        # MPI deletes this communicator's attributes first, if the program itself finalizes it.
        mpi.COMM_SELF.Set_attr(mpi.Comm.Create_keyval(delete_fn=lambda *_: self.stop()), None)

    def stop(self) -> None:
        """All ranks call this, and then no message is under way."""
        if not self._is_stopping.is_set():
            self._is_stopping.set()
            self._thread.join()
            farewell = self._ring.Isend(b"", self._next, _FAREWELL)
            while self._receive() != _FAREWELL:
                pass
            farewell.Wait()

    def _beat(self) -> None:
        sent, silence = self._mpi.REQUEST_NULL, 0
        while not self._is_stopping.wait(_SECONDS_PER_BEAT):
            if sent.Test():
                sent = self._ring.Isend(b"", self._next, _BEAT)
            silence += _SECONDS_PER_BEAT
            while self._ring.Iprobe(self._previous, _BEAT):
                self._receive()
                silence = 0
            if silence > self._patience and (action := self._waiting_in()):
                launcher.end_job(
                    f"at {action}, rank {self._ring.rank} has heard nothing from rank "
                    f"{self._previous} for {self._patience} s, so its machine or the network is "
                    "down; if it is only paused, raise GLASSNET_SILENCE_TIMEOUT"
                )
        sent.Wait()

    def _receive(self) -> int:
        """The tag of the previous rank's next message."""
        status = self._mpi.Status()
        self._ring.Recv(bytearray(), self._previous, status=status)
        return int(status.tag)
