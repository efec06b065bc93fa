"""PyTorch's and CuPy's arrays, and an emitted file, on a real GPU. They run if HBLTILE_TEST_DEVICE is `cuda`."""

import ctypes
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from test_devices import DEVICE, IDS, PRODUCT, assert_same, emitted

import hbltile

if DEVICE != "cuda":
    pytest.skip("HBLTILE_TEST_DEVICE is not cuda", allow_module_level=True)
torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
assert_close = torch.testing.assert_close


def random(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, device="cuda")


def test_tensors_of_any_layout_are_read_rightly_each_time():
    product = hbltile.compile("C[i,j] = s * A[i,k] * B[k,j]")
    a, b = random(2, 40, 40)
    for x in [a, a.T, random(1601)[1:].view(40, 40), a.float(), a[:1].expand(40, 40), torch._neg_view(a), a] * 2:
        for s in (0.5, 3):
            assert_close(product(A=x, B=b, s=s)["C"], s * x.double() @ b)
        assert_close(hbltile.einsum("ik,jk", x, b), x.double() @ b.T)
    z = random(40, 40, dtype=torch.complex128)
    for x in [z, z.conj(), z.mH] * 2:
        assert_close(hbltile.einsum("ik,kj", x, z), x @ z)
    with pytest.raises(hbltile.Error, match="requires a gradient"):
        product(A=a.clone().requires_grad_(), B=b, s=3)


def test_cupys_arrays():
    a, b = cupy.asarray(np.random.default_rng(0).random((2, 70, 70)))
    with cupy.cuda.Stream(non_blocking=True):
        for x in [a, a.T] * 2:
            c = hbltile.einsum("ik,kj", x, b)
            assert type(c) is cupy.ndarray
            np.testing.assert_allclose(c.get(), x.get() @ b.get())


def test_work_follows_its_stream_on_each_thread():
    chain, size = hbltile.compile("T[i,j] = A[i,k] * A[k,j]; C[i,j] = T[i,k] * T[j,k]"), 300

    def work(scale):
        for stream in [torch.cuda.Stream(), torch.cuda.Stream()] * 3:
            with torch.cuda.stream(stream):
                torch.cuda._sleep(2_000_000)  # a run in another stream would come too early
                a = torch.full((size, size), scale, dtype=torch.float64, device="cuda")
                assert (chain(A=a)["C"] == size**3 * scale**4).all()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(1, 7)))


def test_a_graph_is_refused_and_lack_of_memory_is_named():
    product, a = hbltile.compile(PRODUCT), random(64, 64)
    product(A=a, B=a)
    with pytest.raises(hbltile.Error, match="captured into a CUDA graph"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        product(A=a + 1, B=a)
    with pytest.raises(MemoryError):
        hbltile.compile("T[i,j] = exp(x[i] * x[j]); U[i,j] = T[i,k] * T[k,j]; s = U[i,j] * U[j,i]^2")(x=random(400_000))
    assert_close(product(A=a, B=a)["C"], a @ a)


def test_autograd_eager_and_compiled():
    import hbltile.torch

    layer = hbltile.torch.function("C[i,j] = tanh(sum(k: A[i,k] * B[k,j]))")
    a, b = random(50, 30).requires_grad_(), random(20, 30).requires_grad_()
    wanted = torch.tanh(a @ b.T).square().sum()
    gradients = torch.autograd.grad(wanted, (a, b))

    def loss(a, b):
        return layer(A=a, B=b.T)["C"].square().sum()

    for function in (loss, torch.compile(loss, backend="aot_eager", fullgraph=True)):
        got = function(a, b)
        assert_close((got, torch.autograd.grad(got, (a, b))), (wanted, gradients))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("subscripts", ["ik,kj", "ki,kj", "ik,jk", "ki,jk"])
def test_products_of_halves_are_rounded_once(dtype, subscripts):
    extents = dict(i=520, j=1000, k=776)
    a, b = (random(*map(extents.get, x), dtype=getattr(torch, dtype)) for x in subscripts.split(","))
    got = hbltile.einsum(subscripts, a, b)
    assert got.dtype == a.dtype
    wanted = torch.einsum(subscripts, a.double(), b.double())
    assert_close(got.double(), wanted, rtol=torch.finfo(a.dtype).eps / 2, atol=1e-3)


def built(source, folder):
    (folder / "kernel.cu").write_text(source)
    subprocess.run("nvcc -arch=native -Xcompiler -fPIC -shared kernel.cu -o k.so".split(), cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "k.so")).kernel


def test_the_emitted_file_runs(tmp_path):
    text, inputs, source = emitted("cuda")
    wanted, kernel = hbltile.compile(text, compile="never")(**inputs), built(source, tmp_path)

    def call(**changed):
        names = [*wanted, *sorted(inputs.keys() - wanted.keys())]
        arrays = {name: cupy.asarray((wanted | inputs | changed)[name] * (name in inputs)) for name in names}
        addresses = (ctypes.c_void_p(x.data.ptr) for x in arrays.values())
        return kernel(*addresses, None), {x: arrays[x].get() for x in wanted}

    status, got = call()
    assert status == 0
    assert_same(got, wanted)
    assert (call(ids=IDS - 1)[0], call(z=np.full(18, np.nan))[0]) == (5, 3)
