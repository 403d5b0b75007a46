"""A background thread whose work can be stopped, and which never keeps Ctrl-C waiting."""

import atexit
import os
from collections.abc import Callable, Iterable
from concurrent import futures
from contextlib import suppress
from queue import SimpleQueue
from threading import RLock, Thread, get_ident
from typing import Any, TypeVar

from graphbolt._native import ops

T = TypeVar("T")

# Waits wake this often. Python handles a signal only when the wait ends, if the signal came just
# before the wait or went to another thread.
WAKE_SECONDS = 0.1

_running: set["Worker"] = set()
_is_exiting = False


class Job(futures.Future[T]):
    """A call that a :class:`Worker` makes."""

    def __init__(self, work: Callable[[], T]) -> None:
        super().__init__()
        self._work: Callable[[], T] | None = work
        self._stopping = RLock()  # The collector can close a loop on the thread that holds it.
        self._is_stopped = False
        self._thread: int | None = None

    def stop(self) -> None:
        """Makes its native calls fail once they have run for a tenth of a second."""
        with self._stopping:
            self._is_stopped = True
            if self._thread is not None:
                ops._stop_calls(self._thread, True)

    def get(self) -> T:
        """Waits for the result. If Ctrl-C ends the wait, the job is stopped."""
        try:
            while not self.ends_within(WAKE_SECONDS):
                pass
        except BaseException:
            self.stop()
            raise
        try:
            return self.result()
        finally:
            del self  # An error's traceback would otherwise be in a cycle with it.

    def ends_within(self, seconds: float) -> bool:
        try:
            self.exception(seconds)
        except futures.TimeoutError:
            return False
        except futures.CancelledError:
            pass
        return True

    def _run(self) -> None:
        work, self._work = self._work, None
        if work is None or not self.set_running_or_notify_cancel():
            return
        try:
            self._move_to(get_ident())
            try:
                result = work()
            finally:
                self._move_to(None)
        except BaseException as error:
            self.set_exception(error)
            del self  # As in `get`.
        else:
            self.set_result(result)

    def _move_to(self, thread: int | None) -> None:
        with self._stopping:
            self._thread = thread
            if self._is_stopped:
                ops._stop_calls(get_ident(), thread is not None)


class Worker:
    """One thread, which runs jobs in the order that they are submitted.

    Unlike an executor, it does not delay the program's exit until all its jobs have run.
    """

    def __init__(self, name: str) -> None:
        self._process = os.getpid()
        self._jobs: SimpleQueue[Job[Any] | None] = SimpleQueue()
        self._unfinished: set[Job[Any]] = set()
        self._is_closed = False
        self.thread = Thread(target=self._serve, name=name, daemon=True)
        self.thread.start()
        _running.add(self)

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked child, which has neither the thread nor usable jobs."""
        return os.getpid() != self._process

    def submit(self, work: Callable[[], T]) -> Job[T]:
        if self._is_closed:
            raise RuntimeError(f"the thread {self.thread.name} has ended, as the program is ending")
        job = Job(work)
        self._unfinished.add(job)
        self._jobs.put(job)
        return job

    def close(self) -> None:
        """The thread ends after the jobs that it has."""
        self._is_closed = True
        self._jobs.put(None)

    def _serve(self) -> None:
        # Near a memory limit, any native call starts this thread's OpenMP threads or turns them
        # off, so that torch's ops cannot abort for lack of room. This call is made only for that.
        with suppress(RuntimeError, MemoryError):
            ops._stop_calls(get_ident(), False)
        while job := self._jobs.get():
            job._run()
            self._unfinished.discard(job)
            del job
        _running.discard(self)


def drop(jobs: Iterable[Job[Any]]) -> None:
    """Cancels those that have not begun, and stops the others."""
    for job in [job for job in jobs if not job.cancel()]:
        job.stop()


def is_exiting() -> bool:
    """Whether the program is exiting and waits for the jobs, which must then not block."""
    return _is_exiting


@atexit.register
def _end_workers() -> None:
    """Ends the threads at exit. One that left a native call after shutdown would abort Python."""
    global _is_exiting
    workers, _is_exiting = _running.copy(), True
    for worker in workers:
        worker.close()
        drop(worker._unfinished.copy())
    for worker in workers:
        worker.thread.join()
    _is_exiting = False


os.register_at_fork(after_in_child=_running.clear)
