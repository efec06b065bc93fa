"""Which thread calls the library.

Python handles signals on its main thread, and only between calls. And in a forked child, GNU OpenMP waits for ever for
the team of the thread that forked, while a new thread gets a new team. So in both cases a helper thread makes the call.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_int
from queue import SimpleQueue
from typing import Any, TypeVar

from . import _library

T = TypeVar("T")
FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among the flags of /proc/self/stat
SECONDS_BETWEEN_SIGNAL_CHECKS = 0.1  # for a signal that the system gave to another thread

max_threads = _library.declare("max_threads", c_int)
set_max_threads = _library.declare("set_max_threads", None, c_int)


def _started_by_fork() -> bool:
    """The parent may have used OpenMP through another library, before this one was imported."""
    try:
        with open("/proc/self/stat", "rb") as file:
            return bool(int(file.read().rpartition(b")")[2].split()[6]) & FORKED_WITHOUT_EXEC)
    except OSError:
        return False


class _Job:
    def __init__(self, work: Callable[[], Any]) -> None:
        self.work = work
        self.max_threads = max_threads()  # OpenMP keeps one for each thread, and the caller's counts
        self.stop = c_int(0)
        self.result: Any = None
        self.error: BaseException | None = None
        self.ended = False
        self.running = threading.Lock()
        self.running.acquire()

    def run(self) -> None:
        set_max_threads(self.max_threads)
        _library.stop_on(self.stop)
        try:
            self.result = self.work()
        except BaseException as error:
            self.error = error
        _library.stop_on(None)
        self.ended = True
        self.running.release()

    def wait(self) -> None:
        while not self.ended:
            self.running.acquire(timeout=SECONDS_BETWEEN_SIGNAL_CHECKS)


def _serve(jobs: "SimpleQueue[_Job | None]") -> None:
    while job := jobs.get():
        job.run()
        del job  # it holds the caller's arrays


forked = _started_by_fork()
_kept_helpers: "list[SimpleQueue[_Job | None]]" = []


def _take_helper() -> "SimpleQueue[_Job | None]":
    if _kept_helpers:
        return _kept_helpers.pop()
    jobs: SimpleQueue[_Job | None] = SimpleQueue()
    threading.Thread(target=_serve, args=(jobs,), name="hbltile", daemon=True).start()
    return jobs


def call_aside(work: Callable[[], T], finishes_statement: bool = False) -> T:
    """Gives `work()`. If a signal handler raises meanwhile, the work stops after its current statement, and the
    exception waits for that only with `finishes_statement`. So `work` must own all that the library uses."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    try:
        job, helper = _Job(work), _take_helper()
    except RuntimeError:  # Python 3.12 starts no thread once it has begun to exit
        if forked:
            raise
        return work()
    helper.put(job)
    try:
        job.wait()
    except BaseException:
        job.stop.value = 1
        helper.put(None)
        if finishes_statement:
            job.wait()
        raise
    # A second team makes OpenMP's threads sleep between kernels, so a helper stays only if it has the only one.
    if forked:
        _kept_helpers.append(helper)
    else:
        helper.put(None)
    if job.error:
        raise job.error
    result: T = job.result
    return result


_planning = threading.Condition()
_planners = 0


@contextmanager
def no_fork() -> Iterator[None]:
    """Planning takes locks in other libraries, which a child would inherit locked. So a fork waits for it."""
    global _planners
    with _planning:
        _planners += 1
    try:
        yield
    finally:
        with _planning:
            _planners -= 1
            _planning.notify_all()


def _before_fork() -> None:
    _planning.acquire()
    _planning.wait_for(lambda: not _planners)


def _in_child() -> None:
    global forked, _planning, _planners
    forked, _planning, _planners = True, threading.Condition(), 0
    _kept_helpers.clear()


os.register_at_fork(before=_before_fork, after_in_parent=lambda: _planning.release(), after_in_child=_in_child)
