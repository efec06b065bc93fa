"""The CUDA runtime and device arrays, on stand-ins for the driver and for CuPy. They need CUDA's headers."""

import re
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest

MOCKS = Path(__file__).parent / "mock_cuda"
TOOLKIT = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
pytestmark = pytest.mark.skipif(not (TOOLKIT / "include/nvrtc.h").exists(), reason="CUDA's headers are not installed")

START = """
import ctypes, gc, pytest, warnings
from numpy.testing import assert_allclose
rng = np.random.default_rng(0)
a, b = rng.random((2, 20, 20))
product = hbltile.compile("C[i,j] = s * A[i,k] * B[k,j]")
def refused(message):
    return pytest.raises(hbltile.Error, match=message)
"""
WITH_CUPY = """
ctypes.CDLL("libnvrtc.so.%d")
import cupy
from cupy import mock
def counted(work, *names):
    before = [getattr(mock, name) for name in names]
    return work(), *(getattr(mock, name) - count for name, count in zip(names, before))
x, y = cupy.asarray(a), cupy.asarray(b)
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    """The folders with the driver, and with NVRTC under this toolkit's name for it."""
    driver, compiler = tmp_path_factory.mktemp("driver"), tmp_path_factory.mktemp("compiler")
    flags = ["-Wall", "-Werror", "-shared", "-fPIC", "-isystem", TOOLKIT / "include", "-x", "c", MOCKS / "mock_cuda.h"]
    subprocess.run(["cc", *flags, "-lOpenCL", "-o", driver / "libcuda.so.1"], check=True)
    major = int(re.search(r"#define CUDA_VERSION (\d+)", (TOOLKIT / "include/cuda.h").read_text())[1]) // 1000
    (compiler / f"libnvrtc.so.{major}").symlink_to(driver / "libcuda.so.1")
    subprocess.run(["cc", "-shared", "-x", "c", "/dev/null", "-o", compiler / "libnvrtc-builtins.so.0.0"], check=True)
    return driver, compiler, major


@pytest.fixture
def on_mock(script, libraries, root, tmp_path_factory):
    driver, compiler, major = libraries

    def run(text, with_cupy=True, **variables):
        usual = {
            "LD_LIBRARY_PATH": f"{driver}:{compiler}" if with_cupy else str(driver),
            "PYTHONPATH": f"{root / 'python'}:{MOCKS}",
            "POCL_CACHE_DIR": str(tmp_path_factory.getbasetemp() / "pocl-of-mock"),
            "POCL_WORK_GROUP_SPECIALIZATION": "0",
            "POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable",
            "CUDA_HOME": str(TOOLKIT),
        }
        return script(START + (WITH_CUPY % major) * with_cupy + textwrap.dedent(text), **usual | variables)

    return run


def test_device_arrays_are_used_where_they_lie_on_the_callers_stream(on_mock, tmp_path):
    on_mock(
        """
        for stream in (0, 2, 4096):
            with cupy.cuda.ExternalStream(stream):
                c, *moved = counted(lambda: product(A=x, B=y, s=2)["C"], "uploads", "downloads", "copies", "synchronizations")
            assert type(c) is cupy.ndarray and mock.stream == stream
            assert moved == [1, 0, 0, 0], "only the number moves, and nothing waits"
            assert_allclose(c.get(), 2 * a @ b)
        assert mock.waits == 2, "a run follows the last, whose temporaries it takes"

        shifted = cupy.asarray(np.append(0, a))[1:]
        shifted = cupy.ndarray(shifted.memory, shifted.view.reshape(20, 20))
        c, copies = counted(lambda: product(A=shifted, B=y, s=2)["C"], "copies")
        assert copies == 1, "a misaligned array is copied on the device"
        assert_allclose(c.get(), 2 * a @ b)
        assert_allclose(product(A=x.transpose((1, 0)), B=b, s=2)["C"].get(), 2 * a.T @ b)
        assert_allclose(product(A=cupy.asarray(a.astype("f")), B=y, s=2)["C"].get(), 2 * a.astype("f") @ b)

        hbltile.clear_cache()
        c, compilations = counted(lambda: product(A=x, B=y, s=2), "compilations")
        assert compilations == 0, "the kernel is in the cache"
        del c, shifted
        hbltile.clear_cache()
        gc.collect()
        assert (mock.buffers, mock.modules, mock.events) == (2, 0, 0)
        """,
        HBLTILE_CACHE=str(tmp_path / "cache"),
    )


def test_einsum_constants_updates_and_subscripts_on_device_arrays(on_mock):
    on_mock(
        """
        c, *moved = counted(lambda: hbltile.einsum("ki,kj", x.transpose((1, 0)), y), "uploads", "downloads", "copies")
        assert moved == [0, 0, 0], "a transposed operand is read where it lies"
        assert_allclose(c.get(), a @ b)
        assert hbltile.einsum("ik,kj", y, x, out=c) is c
        assert_allclose(c.get(), b @ a)
        assert hbltile.tensordot(x, y).get() == pytest.approx((a * b).sum())

        for constant in (b, y):
            bound = product.bind(B=constant, s=2)
            bound(A=x)
            c, uploads = counted(lambda: bound(A=x)["C"], "uploads")
            assert uploads == 0
            assert_allclose(c.get(), 2 * a @ b)
        assert [type(bound(A=a)["C"]) for _ in range(2)] == [cupy.ndarray] * 2
        cupy.waited.clear()
        with cupy.cuda.ExternalStream(4096):
            bound = product.bind(B=cupy.asarray(b.astype("f")), s=2)
            for _ in range(2):
                assert_allclose(bound(A=x)["C"].get(), 2 * a @ b.astype("f"))
        assert cupy.waited == [4096, 0], "for the copy, and for its conversion on the thread that plans"

        assert hbltile.compile("A[i,j] = A[i,k] * B[k,j]").update(dict(A=x), B=y)["A"] is x
        assert_allclose(x.get(), a @ b)

        gather, ids = hbltile.compile("G[n,j] = B[ids[n],j]"), np.array([3, 19, 0])
        assert_allclose(gather(B=y, ids=cupy.asarray(ids))["G"].get(), b[ids])
        with refused(r"ids.1. is 20, outside axis 1 of 'B'"):
            gather(B=y, ids=cupy.asarray(ids + 1))
        with refused("cannot hold all its numbers"):
            gather(B=y, ids=cupy.asarray(ids + 0.5))
        """
    )


def test_a_repeated_call_asks_dlpack_nothing_and_tells_other_arrays_apart(on_mock):
    on_mock(
        """
        export, exports = cupy.ndarray.__dlpack__, []
        cupy.ndarray.__dlpack__ = lambda array, stream: exports.append(array) or export(array, stream)
        turned, narrow = x.transpose((1, 0)), cupy.asarray(a.astype("f"))
        for is_repeated in (False, True):
            exports.clear()
            for s in (2.5, -1.0):
                assert_allclose(product(A=y, B=x, s=s)["C"].get(), s * b @ a)
                assert_allclose(product(B=y, A=x, s=s)["C"].get(), s * a @ b)
            assert bool(exports) != is_repeated
            assert_allclose(hbltile.einsum("ik,kj", turned, y).get(), a.T @ b)
            assert_allclose(product(A=turned, B=y, s=0.5)["C"].get(), 0.5 * a.T @ b)
            assert_allclose(product(A=narrow, B=y, s=0.5)["C"].get(), 0.5 * a.astype("f") @ b)
            assert_allclose(hbltile.einsum("ik,kj", x, y).get(), a @ b)
            with refused("'s' is missing"):
                product(A=x, B=y)
        import pickle
        assert_allclose(pickle.loads(pickle.dumps(product))(A=y, B=x, s=2.5)["C"].get(), 2.5 * b @ a)
        hbltile.clear_cache()
        assert_allclose(product(A=y, B=x, s=2.5)["C"].get(), 2.5 * b @ a)
        """
    )


def test_each_failure_is_named(on_mock):
    on_mock(
        """
        with cupy.cuda.Device(1):
            other = cupy.asarray(a)
        assert product(A=other, B=b, s=2)["C"].memory.device == 1
        with refused("on CuPy's cuda:1 and CuPy's cuda:0"):
            product(A=other, B=y, s=2)
        with refused("the arrays are on cuda:0, but the device is to be cpu"):
            hbltile.einsum("ik,kj", x, y, device="cpu")
        with refused("there is no device cuda:2; CUDA finds 2"):
            hbltile.einsum("ik,kj", a, b, device="cuda:2")
        with refused("declared symmetric"):
            hbltile.compile("size i, j = 20; array A[i,j] symmetric(i,j); t = A[i,j]")(A=x)

        mock.launch_error = 1
        with refused("CUDA failed to start a kernel: error 700, CUDA_ERROR_ILLEGAL_ADDRESS"):
            product(A=x, B=y, s=2)
        mock.launch_error = 0
        assert_allclose(product(A=x, B=y, s=2)["C"].get(), 2 * a @ b)
        mock.is_capturing = 1
        with refused("being captured into a CUDA graph"):
            product(A=x, B=y, s=2)
        mock.is_capturing = 0

        cupy.pooled.append(cupy.empty(10000, "u1"))
        mock.free_bytes = 3200
        assert_allclose(product(A=x, B=b, s=2)["C"].get(), 2 * a @ b)
        assert not cupy.pooled and not mock.modules, "the library's pool and the plans have made room"
        product(A=x, B=b, s=2)
        plan = product._prepare(dict(A=x, B=b, s=2))[0]
        assert plan.kernel_bytes >= b.nbytes, "the cache of plans counts the copies of the host's arrays"
        del plan
        hbltile.clear_cache()
        mock.free_bytes = 5000
        with pytest.raises(MemoryError, match=r"cuda:0 has too little free memory to hold 'operand0' .3.125 KiB"):
            hbltile.einsum("ik,kj", a, b, device="cuda")
        """
    )
    attempt = "with refused({!r}): hbltile.einsum('ik,kj', a, b, device='cuda')"
    on_mock(attempt.format("CUDA finds no device"), with_cupy=False, MOCK_NO_DEVICE="1")
    on_mock(attempt.format("needs NVRTC .* for Mock 0 .sm_20"), with_cupy=False, MOCK_MAJOR="2")


@pytest.mark.parametrize("major", ["9", "99"])
def test_nvrtc_compiles_every_kind_of_step_to_a_cubin_or_for_a_later_device_to_ptx(on_mock, tmp_path, major):
    text = "BLOCKS" if major == "9" else "ADJOINT"
    on_mock(
        f"""
        import sys
        sys.path.append({str(Path(__file__).parent)!r})
        import test_devices as cases
        for text, inputs in [(cases.{text}, cases.{text.rstrip("S")}_INPUTS), (cases.PICKS, cases.PICK_INPUTS)]:
            hbltile.compile(text, device="cuda")._prepare(inputs)
        """,
        with_cupy=False,
        MOCK_MAJOR=major,
        HBLTILE_CACHE=str(tmp_path / "cache"),
    )
    entries = [path.read_bytes() for path in (tmp_path / "cache").glob("*/*.bin")]
    assert len(entries) > 4 and all(x.startswith(b"\x7fELF") if major == "9" else b".entry hbl_" in x for x in entries)


def test_autograd_takes_device_tensors(on_mock):
    """This PyTorch may have no CUDA, so its tensors on the processor play the part, and the runtime copies them."""
    pytest.importorskip("torch")
    on_mock(
        """
        import contextlib, torch, hbltile.torch
        from hbltile import _device
        torch.Tensor.is_cuda = property(lambda tensor: tensor.ndim > 0)
        torch.Tensor.__dlpack_device__ = lambda tensor: (2, 0)
        torch.Tensor.__dlpack__ = lambda tensor, stream: torch.utils.dlpack.to_dlpack(tensor)
        _device.Torch.entered, _device.Torch.stream = lambda home: contextlib.nullcontext(), lambda home: 4096
        _device.Torch.empty = lambda home, shape, name: torch.empty(shape, dtype=getattr(torch, name))

        u, v = torch.tensor(a, requires_grad=True), torch.tensor(b).T
        c = hbltile.torch.function("C[i,j] = tanh(sum(k: s * A[i,k] * B[k,j]))")(A=u, B=v, s=0.1)["C"]
        wanted = torch.tanh(0.1 * u @ v)
        torch.testing.assert_close((c, torch.autograd.grad(c.sum(), u)), (wanted, torch.autograd.grad(wanted.sum(), u)))
        assert mock.launches >= 2 and mock.stream == 4096
        with refused("requires a gradient, which would be lost"):
            hbltile.einsum("ik,kj", u, v)
        state = v.contiguous()
        loss = (u * state).sum()
        hbltile.compile("A[i,j] = 2 * A[i,j]").update(dict(A=state))
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
        halves = hbltile.einsum("ik,kj", v.bfloat16(), v.bfloat16())
        torch.testing.assert_close(halves, v.bfloat16() @ v.bfloat16())
        """
    )
