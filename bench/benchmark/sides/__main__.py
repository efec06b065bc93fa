"""A side's process: `python -m benchmark.sides LIBRARY TARGET DESCRIPTOR` answers calls until the driver hangs up."""

import ctypes
import importlib
import signal
import sys
from multiprocessing.connection import Connection

PR_SET_PDEATHSIG = 1


def serve(library: str, target: str, driver: Connection) -> None:
    side = None
    while True:
        try:
            name, arguments = driver.recv()
        except EOFError:
            return
        try:
            side = side or importlib.import_module(f"benchmark.sides.{library}").Library(target)
            driver.send((None, getattr(side, name)(*arguments)))
        except (RuntimeError, ValueError, OSError, ImportError) as error:
            driver.send((str(error), None))


signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver ends us
ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # a stopped process would not notice that it has gone
serve(sys.argv[1], sys.argv[2], Connection(int(sys.argv[3])))
