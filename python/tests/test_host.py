"""What the interpreter can rely on: threads, forks, interrupts, stacks, memory and the floating-point mode."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hbltile
from hbltile import _cache, _threads

ENDLESS = "hbltile.compile('repeat 1000000000000 { x = cos(x) }', compile='never')"


def test_threads_share_plans_while_they_are_evicted(monkeypatch):
    monkeypatch.setattr(_cache, "MAX_PLANS", 4)

    def work(seed):
        rng = np.random.default_rng(seed)
        for length in [*rng.integers(2, 9, 60), 120, 120]:
            a = rng.random((length, length))
            np.testing.assert_allclose(hbltile.einsum("ij,jk,kl", a, a, a), a @ a @ a)
        return hbltile.bound("ik,kj->ij", dict(i=99, j=99, k=99), cache=4096)

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(work, range(4))
    assert others == [first] * 3


def test_a_run_releases_the_gil(script):
    """The run never ends, so the main thread goes on only if it does."""
    text = f"""
        import threading, time
        threading.Thread(target={ENDLESS}, kwargs=dict(x=1), daemon=True).start()
        time.sleep(0.3)
        print("went on")
    """
    assert script(text) == "went on"


def test_a_daemon_thread_may_end_its_call_while_the_interpreter_exits(script):
    """That allocator spoils the memory that it frees."""
    text = """
        import sys, threading, time
        class Lingering:
            def __del__(self, sleep=time.sleep):
                sleep(0.4)
        sys.last_to_go, a = Lingering(), np.ones((1100, 1100))
        threading.Thread(target=hbltile.einsum, args=("ik,kj->ij", a, a), daemon=True).start()
        print("exits")
    """
    assert script(text, PYTHONMALLOC="debug", OMP_NUM_THREADS="1") == "exits"


def test_the_arrays_of_an_unknown_numpy_are_read_through_python(python):
    text = """if True:
        import numpy as np
        np.__version__ = "3.0.0"
        import hbltile
        a, twice = np.ones((99, 99)), hbltile.compile("y[i] = 2 * x[i]")
        print(hbltile.einsum("ik,kj->ij", a, a)[1, 1], *[twice(x=a[0])["y"][1] for _ in "12"], hbltile._native.forget())
    """
    assert python("-c", text).stdout.split() == ["99.0", "2.0", "2.0", "0"]


def test_an_interrupt_stops_the_run(script):
    text = f"""
        import signal, threading
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            {ENDLESS}(x=1)
        except KeyboardInterrupt:
            for thread in set(threading.enumerate()) - {{threading.current_thread()}}:
                thread.join()
            print(hbltile.einsum("i->", [1.0, 2]))
    """
    assert script(text) == "3.0"


@pytest.mark.parametrize("reimports", [False, True], ids=["imported", "imported after the fork"])
def test_a_forked_child_works(script, reimports):
    text = f"""
        import os, signal, sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork beside threads
        a = np.ones((300, 300))
        hbltile.einsum("ik,kj", a, a), hbltile.einsum("ik,kj", a, a)
        if os.fork() == 0:
            signal.alarm(200)
            if {reimports}:
                for name in [name for name in sys.modules if name.startswith("hbltile")]:
                    del sys.modules[name]
                import hbltile
            print(hbltile.einsum("ik,kj", a, a)[0, 0], hbltile.einsum("ik,kj", a[:90, :90], a[:90, :90])[0, 0], flush=True)
            os._exit(0)
        print(os.wait()[1])
    """
    assert script(text, OMP_NUM_THREADS="2").split() == ["300.0", "90.0", "0"]


def test_a_child_forked_while_another_thread_solves_can_solve(script):
    text = """
        import os, signal, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        solve, system = hbltile.compile("x = solve(H, b)"), dict(H=np.eye(300) + 0.001, b=np.ones(300))
        solve(**system)
        done = threading.Event()
        def keep_solving():
            while not done.is_set():
                solve(**system)
        threading.Thread(target=keep_solving).start()
        for _ in range(8):
            if os.fork() == 0:
                signal.alarm(100)
                solve(**system)
                os._exit(0)
            if os.wait()[1]:
                print("hung")
                break
        done.set()
    """
    assert script(text, OMP_NUM_THREADS="2", OMP_WAIT_POLICY="passive") == ""


def test_a_fast_math_kernel_leaves_subnormals_alone(script):
    text = """
        import concurrent.futures, sys
        def work():
            hbltile.einsum("i,i", np.ones(9), np.ones(9))
            return sys.float_info.min / 4 * 4 == sys.float_info.min
        print(work(), concurrent.futures.ThreadPoolExecutor().submit(lambda: (hbltile.clear_cache(), work())[1]).result())
    """
    assert script(text, CC="cc -ffast-math", HBLTILE_COMPILE="always") == "True True"


def test_a_call_works_where_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    monkeypatch.setattr(_threads, "forked", False)
    assert hbltile.bound("ik,kj->ij", dict(i=9, j=9, k=9), cache=4096)[0].iterations == 729


def test_helper_threads_end():
    hbltile.bound("ik,kj->ij", dict(i=9, j=9, k=9), cache=4096)
    for thread in threading.enumerate():
        if thread.name == "hbltile":
            thread.join(60)
            assert not thread.is_alive()


def test_a_limit_on_the_callers_threads_reaches_the_helper(script):
    """The call is the one that torch.set_num_threads and threadpoolctl make."""
    text = """
        import ctypes
        from hbltile import _threads
        ctypes.CDLL("libgomp.so.1").omp_set_num_threads(1)
        print(_threads.call_aside(_threads.max_threads))
    """
    assert script(text, OMP_NUM_THREADS="3") == "1"


def test_lapack_starts_no_more_threads_than_openmp_allows(script):
    """OpenBLAS would wait for ever for the thread that it did not get."""
    text = """
        x = hbltile.compile("x = solve(H, b)")(H=2 * np.eye(1200), b=np.ones(1200))["x"]
        print(x.sum())
    """
    assert script(text, OMP_NUM_THREADS="2", OMP_THREAD_LIMIT="1") == "600.0"


def test_a_small_stack_is_enough(script):
    text = """
        import threading
        def work():
            deep = hbltile.compile("y = x" + "/1" * 2000 + "; g = grad(y, x); output g")
            print(deep(x=0.0)["g"], hbltile.bound("ik,kj->ij", dict(i=9, j=9, k=9), cache=4096)[0].iterations)
        threading.stack_size(128 << 10)
        threading.Thread(target=work).start()
    """
    assert script(text) == "1.0 729"


def test_a_gradient_through_many_blocks_takes_memory_in_proportion(script):
    text = """
        import pathlib
        def peak_after(blocks):
            body = "y = x\\n" + "repeat 2 { y = sin(y) }\\n" * blocks
            assert hbltile.compile(body + "g = grad(y, x); output g")(x=0.0)["g"] == 1
            return int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
        start, few, many = peak_after(1), peak_after(250), peak_after(1000)
        print((many - start) / (few - start))
    """
    assert float(script(text)) < 6
