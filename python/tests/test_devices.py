"""Whole programs on a device, against the processor; and the files that `emit` writes for devices."""

import ctypes
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hbltile

DEVICE = os.environ.get("HBLTILE_TEST_DEVICE", "opencl")
rng = np.random.default_rng(22)
IDS = np.minimum(rng.integers(0, 40, 700), 5)  # most meet in one cell, so whole chunks of the sorted points do

# The rows of `a` are aligned, so they are read where they lie; those of `b` are not, and its first lies outside.
BLOCKS = """size t = 5; size i = 18; array b[t,19] pad 2
    for t { u[i] = u[i] * a[t,i] + b[t-1,i+1] * value(t); R[i,t] = u[i] }
    u[2*j+k] = w[j,k]
    fixpoint z tol 1e-13 { z[i] = 0.2 * z[i] + u[i] }
    repeat 99 until z[0] > 40 { z[i] = 2 * z[i] + 1 }
    output R, z"""
BLOCK_INPUTS = dict(u=rng.random(18), a=rng.random((5, 18)), b=rng.random((5, 19)), w=rng.random((4, 3)), z=np.ones(18))
ADJOINT = "u[i] = x[i]; repeat 7 { u[i] = u[i] * u[i] + x[i] }; g = vjp(u, x, s); output g"
ADJOINT_INPUTS = dict(x=rng.random(33) / 4, s=rng.random(33))
PICKS = "array ids[700] i64; G[n,c] = H[ids[n], c]; H[ids[n], c] += X[n,c]; output G, H"
PICK_INPUTS = dict(H=rng.random((8, 3)), X=rng.random((700, 3)), ids=IDS)
PROGRAMS = {"blocks": (BLOCKS, BLOCK_INPUTS), "adjoint": (ADJOINT, ADJOINT_INPUTS), "picks": (PICKS, PICK_INPUTS)}
PRODUCT = "C[i,j] = A[i,k] * B[k,j]"


@pytest.fixture(scope="module", autouse=True)
def quick_pocl(tmp_path_factory):
    os.environ.update(POCL_CACHE_DIR=str(tmp_path_factory.mktemp("pocl")), POCL_WORK_GROUP_SPECIALIZATION="0")
    os.environ.setdefault("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable")


def assert_same(got, wanted):
    assert got.keys() == wanted.keys()
    for name, values in wanted.items():
        assert got[name].dtype == values.dtype
        np.testing.assert_allclose(got[name], values, rtol=1e-11, atol=1e-11, err_msg=name)


def check(text, inputs, **options):
    function = hbltile.compile(text, device=DEVICE, **options)
    for _ in range(2):
        assert_same(function(**inputs), hbltile.compile(text, compile="never")(**inputs))
    return function


@pytest.mark.parametrize("name, snapshots", [("blocks", None), ("adjoint", None), ("adjoint", 2), ("picks", None)])
def test_programs_give_the_processors_results(name, snapshots):
    check(*PROGRAMS[name], snapshots=snapshots)


@pytest.mark.parametrize("dtype, sign", [("f16", "="), ("i16", "*="), ("f32", "max=")])
def test_scatters_of_other_types_and_reductions(dtype, sign):
    x = rng.choice([1, -1, 3], 700) if dtype == "i16" else rng.random(700)
    x[IDS == 2] = 7 if dtype == "i16" else np.nan
    text = f"array X[700] {dtype}; array H[5] {dtype} pad 0; H[ids[n]] {sign} X[n]"
    check(text, dict(H=np.arange(5.0), X=x, ids=np.where(IDS == 5, 3, IDS + 1)))


def test_failures_have_the_processors_messages_and_lose_nothing():
    picks, bad = check(PICKS, PICK_INPUTS), np.where(np.arange(700) == 650, 8, IDS)
    with pytest.raises(hbltile.Error, match=r"ids\[650\] is 8, outside axis 1 of 'H', whose length is 8"):
        picks(**PICK_INPUTS | dict(ids=bad))
    check(PICKS, PICK_INPUTS)
    with pytest.raises(hbltile.Error, match="fixpoint of 'z' does not converge: an element is NaN .* in round 1"):
        hbltile.compile(BLOCKS, device=DEVICE)(**BLOCK_INPUTS | dict(z=np.full(18, np.nan)))


def test_a_solver_runs_on_the_host_with_a_note():
    inputs = dict(A=rng.random((6, 6)) + 6 * np.eye(6), b=rng.random(6))
    with pytest.warns(RuntimeWarning, match="the solve that gives 'x' runs on the host"):
        function = check("x = solve(A, b)", inputs)
    with pytest.raises(hbltile.Error, match="singular"):
        function(A=np.zeros((6, 6)), b=inputs["b"])


def test_bound_constants_updates_and_einsum_take_a_device():
    a, b = rng.random((2, 9, 9))
    function = hbltile.compile("T[k,j] = exp(B[k,j]); A[i,j] = A[i,k] * T[k,j]", device=DEVICE).bind(B=b)
    wanted = a @ np.exp(b) @ np.exp(b)
    for _ in range(2):
        function.update(dict(A=a))
    np.testing.assert_allclose(a, wanted)
    np.testing.assert_allclose(hbltile.einsum("ki,kj", a.T, b, device=DEVICE), a @ b)
    assert hbltile.einsum("ij,ij", a[:1], b, device=DEVICE) == pytest.approx((a[0] * b).sum())


def test_the_command_names_the_device_and_refuses_what_has_no_place_there(root, tmp_path):
    def run(*words, **variables):
        command = [root / os.environ["HBLTILE_BUILD"] / "hbltile", *words]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=os.environ | variables)

    product = [PRODUCT, "i,j,k=9", "--device", "opencl"]
    answer = json.loads(run("run", *product, "--check", "--repeat", "2", "--json").stdout)
    assert answer["device"].startswith("opencl:0 (") and answer["error"] < 1e-14 and answer["seconds"] > 0
    (tmp_path / "loops.c").write_text("void f(double a[9]) { for (int i = 0; i < 9; i++) a[i] = 1; }")
    for words, message in [
        (["run", *product, "--tile", "i=4"], "--tile does not go with --device opencl"),
        (["emit", *product, "--order", "j,i,k"], "--order does not go with --device opencl"),
        (["run", *product, "--tune", "1"], "--tune does not go with"),
        (["run", *product, "--mpi"], "--mpi does not go with"),
        (["run", "loops.c", "--device", "cuda"], "a C file does not go with --device cuda"),
        (["emit", "loops.c", "--device", "cuda"], "a C file does not go with --device cuda"),
        (["run", PRODUCT, "i,j,k=9", "--device", "gpu"], "--device is cpu, cuda or opencl"),
        (["run", PRODUCT, "i,j,k=9", "--device", "opencl:200"], "there is no device opencl:200"),
        (["run", PRODUCT, "i,j,k=999999", "--device", "opencl"], "of memory, but the device has"),
        (["run", *product, "--gpu", "h100,f64-lanes=0"], "is f64, which the device lacks"),
        (["run", "array A[9,9] sparse; y[i] = A[i,j]", "--device", "opencl"], "but 'A' is sparse"),
        (["emit", "array A[9,9]; X = inverse(A)", "--device", "cuda"], "the inverse that gives 'X' runs on the host"),
        (["emit", PRODUCT, "i,j,k=9", "--device", "cuda", "--name", "class"], "CUDA or C++ reserves it"),
    ]:
        done = run(*words)
        assert done.returncode in (1, 2) and message in done.stderr, (words, done.stderr)
    (tmp_path / "vendors").mkdir()
    assert "OpenCL finds no device" in run("run", *product, OCL_ICD_VENDORS=str(tmp_path / "vendors")).stderr


def test_a_process_keeps_its_signals_and_a_forked_one_is_told(script, tmp_path):
    text = """
        import os, signal
        def handlers():
            return int(open("/proc/self/status").read().partition("SigCgt:")[2].split()[0], 16) & ~(1 << 7) & 2**31 - 1
        before, double = handlers(), hbltile.compile("y[i] = 2 * x[i]", device="opencl")
        print(double(x=np.ones(2))["y"].sum(), handlers() == before, flush=True)
        if not os.fork():
            try:
                double(x=np.ones(2))
            except hbltile.Error as error:
                hbltile.clear_cache()
                print("forked" in str(error), flush=True)
            os._exit(0)
        os.wait()
    """
    printed = script(text, POCL_WORK_GROUP_SPECIALIZATION="1", POCL_CACHE_DIR=str(tmp_path), PYTHONWARNINGS="ignore")
    assert printed.split() == ["4.0", "True", "True"]


def test_a_model_runs_on_threads_at_once():
    onnx = pytest.importorskip("onnx")
    from hbltile.onnx import load

    w, x = rng.random((2, 9, 9))
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (double[9,9] x) => (double[9,9] y) { y = MatMul(x, w) }'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    function = load(model, device=DEVICE)
    function(x=x)
    with ThreadPoolExecutor(3) as pool:
        for k, got in enumerate(pool.map(lambda k: function(x=k * x)["y"], range(12))):
            np.testing.assert_allclose(got, k * x @ w)


CALLER = """
int call(void **arrays, const size_t *sizes)
{
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    static cl_context context;
    context = context ? context : clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue commands = clCreateCommandQueue(context, device, 0, NULL);
    cl_mem x[COUNT];
    for (int k = 0; k < COUNT; k++)
        x[k] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizes[k], arrays[k], NULL);
    const int status = kernel(ARGUMENTS commands);
    for (int k = 0; k < COUNT; k++)
        clEnqueueReadBuffer(commands, x[k], CL_TRUE, 0, sizes[k], arrays[k], 0, NULL, NULL);
    return status;
}
"""


def emitted(device):
    """One program of all the others, since a compiler's start takes most of its time."""
    texts = [PICKS, BLOCKS, ADJOINT.replace("u", "v").replace("ovtpvt", "output").replace("[i]", "[m]")]
    statements = [text.rpartition("output")[0] for text in texts]
    text = "\n".join([*statements, "output G, H, R, z, g"])
    inputs = PICK_INPUTS | BLOCK_INPUTS | ADJOINT_INPUTS
    shapes = {name: x.shape for name, x in inputs.items()}
    return text, inputs, hbltile.emit(text, shapes=shapes, device=device, snapshots=2)


def test_the_emitted_host_code_follows_the_plan(tmp_path):
    text, inputs, source = emitted("opencl")
    wanted = hbltile.compile(text, compile="never")(**inputs)
    names = [*wanted, *sorted(inputs.keys() - wanted.keys())]
    arguments = "".join(f"x[{k}], " for k in range(len(names)))
    (tmp_path / "kernel.c").write_text(source + CALLER.replace("ARGUMENTS", arguments))
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", f"-DCOUNT={len(names)}"]
    subprocess.run(["cc", *flags, "kernel.c", "-lOpenCL", "-lm", "-o", "kernel.so"], cwd=tmp_path, check=True)

    def call(**changed):
        arrays = {name: (wanted | inputs | changed)[name] * (name in inputs) for name in names}
        addresses = (ctypes.c_void_p * len(names))(*(x.ctypes.data for x in arrays.values()))
        sizes = (ctypes.c_size_t * len(names))(*(x.nbytes for x in arrays.values()))
        return ctypes.CDLL(str(tmp_path / "kernel.so")).call(addresses, sizes), {x: arrays[x] for x in wanted}

    status, got = call()
    assert status == 0
    assert_same(got, wanted)
    assert (call(ids=IDS - 1)[0], call(z=np.full(18, np.nan))[0]) == (5, 3)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_the_cuda_file_has_the_same_host_code_and_needs_only_nvcc(tmp_path):
    source, other = emitted("cuda")[2], emitted("opencl")[2]
    run, others_run = (x[x.index("static int hbl_run(") : x.index("#undef kernel")] for x in (source, other))
    assert run == others_run and "hbl_revolve_next" in run and "hbl_merge_double" in run

    (tmp_path / "kernel.cu").write_text(source)
    command = "nvcc -arch=sm_80 -Xcompiler -Wall,-Wextra,-fPIC -Xlinker --no-undefined -shared kernel.cu -o kernel.so"
    done = subprocess.run(command.split(), cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    kernel, pointer = ctypes.CDLL(str(tmp_path / "kernel.so")).kernel, ctypes.c_void_p
    assert kernel(*[pointer(8)] * 13, None) == 7
