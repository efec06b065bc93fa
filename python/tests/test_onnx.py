"""Translated models are run beside ONNX's reference implementation."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import hbltile
from hbltile.onnx import load, translate


def model_of(nodes, inputs, weights=(), opset=13):
    values = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in inputs.items()]
    output = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    tensors = [numpy_helper.from_array(array, name) for name, array in dict(weights).items()]
    graph = helper.make_graph(nodes, "test", values, [output], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset), helper.make_opsetid("other", 1)])


def check_model(model, **feeds):
    (expected,) = ReferenceEvaluator(model).run(None, feeds)
    (result,) = load(model, compile="never")(**feeds).values()
    np.testing.assert_allclose(result, expected, 1e-5, 1e-5, strict=True, err_msg=str(model.graph.node))


def check_node(op_type, shapes, **attributes):
    names, rng = ["x", "w", "v"][: len(shapes)], np.random.default_rng(0)
    model = model_of([helper.make_node(op_type, names, ["y"], **attributes)], dict(zip(names, shapes)))
    check_model(model, **{name: rng.integers(-3, 4, shape).astype(np.float32) for name, shape in zip(names, shapes)})


def test_a_concatenation_builds_on_the_one_before():
    joins = [("ab", "u", 1), ("aba", "v", 1), ("abab", "w", 1), ("abab", "t", 0)]
    nodes = [helper.make_node("Concat", list(parts), [name], axis=axis) for parts, name, axis in joins]
    model = model_of([*nodes, helper.make_node("MatMul", ["w", "t"], ["y"])], dict(a=(3, 3), b=(3, 3)))
    check_model(model, a=np.eye(3, dtype=np.float32), b=np.arange(9, dtype=np.float32).reshape(3, 3))
    assert "= v[" in translate(model).program


def test_random_convolutions():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        axes, groups, channels, filters = rng.integers(1, 4, 4).tolist()

        def some(low, high, count=axes):
            return rng.integers(low, high, count).tolist()

        attributes = dict(group=groups, strides=some(1, 4), dilations=some(1, 3))
        attributes |= dict(pads=some(0, 3, 2 * axes)) if seed % 2 else {}
        check_node(
            "Conv", [(2, groups * channels, *some(5, 8)), (groups * filters, channels, *some(1, 4))], **attributes
        )


def test_random_transposed_convolutions():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        axes, channels, filters = rng.integers(1, 3, 3).tolist()
        lengths, taps, strides = rng.integers([[4], [3], [1]], [[7], [5], [4]], (3, axes))
        attributes = [
            dict(pads=rng.integers(0, 3, 2 * axes).tolist(), output_padding=rng.integers(0, strides).tolist()),
            dict(dilations=rng.integers(1, 3, axes).tolist()),
            dict(auto_pad="SAME_UPPER"),
            dict(auto_pad="SAME_LOWER"),
        ][seed % 4]
        shapes = [(2, channels, *lengths.tolist()), (channels, filters, *taps.tolist())]
        check_node("ConvTranspose", shapes, strides=strides.tolist(), **attributes)
    check_node("ConvTranspose", [(1, 1, 3, 3), (1, 2, 3, 3)], strides=[3, 2], output_shape=[10, 8])
    check_node("ConvTranspose", [(1, 2, 3), (2, 1, 3)], group=2)


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_automatic_pads(mode):
    check_node("Conv", [(1, 1, 7), (1, 1, 4)], auto_pad=mode, strides=[2])


def random_step(rng, x):
    """An operator, its constant inputs and its attributes."""
    axis = int(rng.integers(x.ndim))
    first = int(rng.choice([n for n in range(1, x.size + 1) if x.size % n == 0]))
    pads = rng.integers(0, 3, 2 * x.ndim) * (np.arange(2 * x.ndim) % x.ndim == axis)
    steps = [
        ("Reshape", [[first, -1]], {}),
        ("Reshape", [[-1, 1, first]], {}),
        ("Transpose", [], dict(perm=rng.permutation(x.ndim).tolist())),
        ("Slice", [[-1], [-99], [axis], [-int(rng.integers(1, 3))]], {}),
        ("Tile", [1 + (np.arange(x.ndim) == axis)], {}),
        ("Pad", [pads], dict(mode=str(rng.choice(["constant", "edge", "reflect"][: max(x.shape[axis], 2)])))),
        ("Gather", [rng.integers(-x.shape[axis], x.shape[axis], 3)], dict(axis=axis)),
        ("Add", [rng.random(x.shape[axis:], np.float32)], {}),
        ("MatMul", [rng.random((x.shape[-1], 6), np.float32)], {}),
        ("Softmax", [], dict(axis=axis)),
        ("CumSum", [axis], dict(reverse=1)),
        ("ReduceSum", [[axis]], {}),
    ]
    return steps[rng.integers(len(steps))]


def test_random_chains_of_views():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x = last = rng.random((2, 6, 4), np.float32)
        nodes, weights = [], {}
        for k in range(6):
            op_type, constants, attributes = random_step(rng, last)
            own = {f"c{k}_{place}": np.array(constant) for place, constant in enumerate(constants)}
            nodes.append(helper.make_node(op_type, [f"t{k}", *own], [f"t{k + 1}"], **attributes))
            model = model_of(nodes, dict(t0=x.shape), weights := weights | own)
            (last,) = ReferenceEvaluator(model).run(None, dict(t0=x))
        check_model(model, t0=x)


@pytest.mark.parametrize("name", ["inf", "output", "i0", "for", "sum", "a;b\n#é", "0", "u1", "k", "x" * 999])
def test_names_stay_text(name):
    nodes = [helper.make_node("Mul", [name, name + "."], [name + "_"], name=name)]
    for shape in ((), (2, 1)):
        check_model(
            model_of(nodes, {name: shape, name + ".": shape}),
            **dict.fromkeys([name, name + "."], np.full(shape, 3, "f")),
        )


def test_constants_fold_by_the_models_own_operator_set():
    nodes = [
        helper.make_node("Unsqueeze", ["count"], ["shape"], axes=[0]),
        helper.make_node("Reshape", ["x", "shape"], ["y"]),
    ]
    check_model(model_of(nodes, dict(x=(2, 3)), dict(count=np.array(6)), opset=11), x=np.eye(2, 3, dtype="f"))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers_divide_exactly(dtype):
    rng, most = np.random.default_rng(0), np.iinfo(dtype).max
    a, b = (rng.integers(-most, most, 3000, dtype) >> rng.integers(0, most.bit_length(), 3000, dtype) for _ in "ab")
    b[b == 0] = 3
    for op_type, wanted in [("Div", (a - np.fmod(a, b)) // b), ("Mod", a % b)]:
        model = model_of([helper.make_node(op_type, ["a", "b"], ["y"])], dict(a=a.shape, b=b.shape))
        for value in model.graph.input:
            value.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(a.dtype)
        np.testing.assert_array_equal(load(model, compile="never")(a=a, b=b)["y"], wanted, strict=True)


def test_a_branch_that_the_data_chooses():
    def branch(op_type):
        return model_of([helper.make_node(op_type, ["x"], ["z"])], {}).graph

    nodes = [
        helper.make_node("ReduceSum", ["x"], ["total"], keepdims=0),
        helper.make_node("Greater", ["total", "zero"], ["positive"]),
        helper.make_node("If", ["positive"], ["y"], then_branch=branch("Log"), else_branch=branch("Neg")),
    ]
    for sign in (1, -1):
        check_model(model_of(nodes, dict(x=(3,)), dict(zero=np.array(0, "f"))), x=sign * np.arange(1, 4, dtype="f"))


def test_the_command_runs_a_model_with_external_weights(tmp_path, python):
    w, x = np.arange(600, dtype="f").reshape(20, 30), np.ones((2, 20), "f")
    model = model_of([helper.make_node("MatMul", ["in.1", "w"], ["out/1"])], {"in.1": ("N", 20)}, dict(w=w))
    onnx.save(model, path := tmp_path / "net.onnx", save_as_external_data=True)
    np.save(tmp_path / "x.npy", x)
    done = python("-m", "hbltile", "run", path, "--in", f"in.1={tmp_path}/x.npy", "--out", f"out/1={tmp_path}/y.npy")
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x @ w, strict=True)


def test_what_a_run_refuses():
    mystery = model_of([helper.make_node("Mystery", ["x"], ["y"], domain="other")], dict(x=(2,)))
    for model, inputs, words in [
        (mystery, dict(x=np.ones(2)), "'other.Mystery' node 'y'"),
        (mystery, dict(x=np.ones(3)), r"the model takes \(2,\)"),
        (mystery, dict(z=np.ones(2)), "no input 'z'"),
        (mystery, {}, "'x' is missing"),
        (model_of([helper.make_node("NonZero", ["x"], ["y"])], dict(x=(2,))), dict(x=np.ones(2)), "'NonZero'"),
    ]:
        with pytest.raises(hbltile.Error, match=words):
            load(model)(**inputs)


def test_products():
    for shapes in [[(2, 3), (3, 4)], [(5, 1, 2, 3), (6, 3, 4)], [(3,), (2, 3, 4)], [(2, 4, 3), (3,)], [(3,), (3,)]]:
        check_node("MatMul", shapes)
    check_node("Gemm", [(3, 2), (4, 3)], transA=1, transB=1, alpha=-0.5)
    check_node("Einsum", [(2, 3, 4), (2, 4, 5), (5,)], equation="...ij, ...jk,k->...ik")
    check_node("Einsum", [(3, 3)], equation="ii")


def test_a_tensor_that_is_both_factors_is_counted_once():
    network = translate(model_of([helper.make_node("MatMul", ["x", "x"], ["y"])], dict(x=(8, 8))))
    assert hbltile.bound(network.program, cache="1MiB")[0].levels[0].lower_bound_bytes == 2 * 64 * 4


@pytest.fixture
def network_file(tmp_path):
    """Its weights are in a file that is gone, and its Reshape's target is computed."""
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["c"], name="1\n\x1b[2J; z = é #", pads=[1] * 4),
        helper.make_node("Relu", ["c"], ["r"]),
        helper.make_node("Shape", ["r"], ["shape"]),
        helper.make_node("Slice", ["shape", "zero", "one"], ["rows"]),
        helper.make_node("Concat", ["rows", "rest"], ["target"], axis=0),
        helper.make_node("Reshape", ["r", "target"], ["flat"]),
        helper.make_node("MatMul", ["flat", "m"], ["p"], name="output"),
        helper.make_node("MatMul", ["flat", "m"], ["q"], name="/output"),
        helper.make_node("Mystery", ["p"], ["unknown"], domain="other"),
        helper.make_node("MatMul", ["unknown", "m"], ["y"], name="late"),
    ]
    weights = dict(w=np.ones((16, 3, 3, 3), "f"), b=np.ones(16, "f"), m=np.ones((1024, 10), "f"))
    weights |= dict(zero=np.array([0]), one=np.array([1]), rest=np.array([-1]))
    path = tmp_path / "my net.onnx"
    onnx.save(model_of(nodes, dict(x=("N", 3, 8, 8)), weights), path, save_as_external_data=True, location="weights")
    (tmp_path / "weights").unlink()
    return path


def test_the_command_tiles_a_network_and_lists_what_it_leaves_out(network_file, python):
    done = python("-m", "hbltile", "tile", network_file, "N=4", "--cache", "1024words", "--json")
    answer = json.loads(done.stdout)
    iterations = {nest["name"]: nest["iterations"] for nest in answer["nests"]}
    assert {"Conv_1_2J_z": 4 * 16 * 64 * 27, "Relu": 4096, "output": 40960}.items() <= iterations.items()
    assert answer["program"]["levels"][0]["capacity_bytes"] == 4096
    assert "1 'other.Mystery'" in done.stderr
    assert "'late': the shape of 'unknown' is not known" in done.stderr


def test_the_command_reads_its_own_arguments(network_file, python):
    done = python("-m", "hbltile", "show", "--dtype=i8", "N=2", "--no-optimize", "--", network_file)
    assert "array x[2,3,8,8] i8" in done.stdout, done.stderr
    done = python("-m", "hbltile", "bound", network_file, "N=0.5")
    assert (done.returncode, done.stderr.count("error")) == (1, 1) and "a whole number" in done.stderr
    done = python("-m", "hbltile", "bound", "y = x[i] # as in model.onnx", "i=4", "--json")
    assert json.loads(done.stdout)["nests"][0]["iterations"] == 4


def test_a_report_is_named_after_its_model(network_file, python):
    done = python("-m", "hbltile", "report", network_file, "--cache", "4KiB", "--peak", "1e9", "--bandwidth", "1e9")
    assert f"<h1>{network_file.name}</h1>" in done.stdout and ">output</a>" in done.stdout


def test_analyses_take_a_models_path(network_file):
    with pytest.warns(RuntimeWarning) as notes:
        nests = hbltile.bound(network_file, cache="1MiB", dtype="i8")
    assert nests[3].levels[0].lower_bound_bytes == 1024 + 10240 + 10
    assert "'N' is 1" in str(notes[0].message)


def test_bad_models_and_sizes(network_file, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(network_file.read_bytes()[:100])
    (tmp_path / "empty.onnx").write_bytes(b"")
    for arguments, words in [
        ((tmp_path / "cut.onnx",), "cut short"),
        ((tmp_path / "empty.onnx",), "no graph"),
        ((tmp_path / "absent.onnx",), "cannot read"),
        ((network_file, dict(batch=2)), "it has 'N'"),
        ((network_file, dict(N=-1)), "whole number"),
        ((model_of([helper.make_node("Relu", ["x"], ["y"])], dict(x=(1, "time"))),), "needs a size for 'time'"),
        ((model_of([helper.make_node("NonZero", ["x"], ["y"])], dict(x=(1, 2))),), "left out 1 NonZero"),
    ]:
        with pytest.raises(hbltile.Error, match=words):
            translate(*arguments)


@pytest.mark.parametrize("name", ["FLOAT", "BFLOAT16", "INT4"])
def test_large_weights_are_read_from_the_file_as_it_is_loaded(name, tmp_path):
    w, path = np.arange(9000).reshape(90, 100) % 7 - 3, tmp_path / "net.onnx"
    nodes = [helper.make_node("Cast", ["w"], ["c"], to=TensorProto.FLOAT), helper.make_node("Add", ["x", "c"], ["y"])]
    stored = w.astype(helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name)))
    whole = model_of(nodes, dict(x=(100,)), dict(w=stored)).SerializeToString()
    path.write_bytes(whole)
    model = load(path, compile="never")
    for length in (1, 60, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(hbltile.Error, match="cut short"):
            load(path)
    np.testing.assert_array_equal(model(x=np.ones(100))["y"], w + 1)


def test_external_weights_stay_in_the_models_folder(tmp_path):
    w, x = np.arange(600, dtype="f").reshape(20, 30), np.ones((2, 20), "f")
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()

    def saved(location):
        model = model_of([helper.make_node("MatMul", ["x", "w"], ["y"])], dict(x=x.shape), dict(w=w))
        onnx.external_data_helper.set_external_data(model.graph.initializer[0], location, 4, w.nbytes)
        model.graph.initializer[0].ClearField("raw_data")
        (blobs / "1").write_bytes(model.SerializeToString())
        return load(snapshot / "model.onnx", compile="never")

    for path, length in ((blobs / "2", None), (tmp_path / "elsewhere", None), (snapshot / "short", -1)):
        path.write_bytes(b"skip" + w.tobytes()[:length])
    for name, target in {"model.onnx": blobs / "1", "data": blobs / "2", "link": tmp_path / "elsewhere"}.items():
        (snapshot / name).symlink_to(target)  # as in a Hugging Face cache
    np.testing.assert_array_equal(saved("data")(x=x)["y"], x @ w)
    refusals = dict.fromkeys(["../elsewhere", "link", str(blobs / "2")], "outside the model's folder")
    for location, words in (refusals | dict(short="cut short", absent="no file")).items():
        with pytest.raises(hbltile.Error, match=words):
            saved(location)(x=x)


@pytest.mark.parametrize("scale, old, new", [(0.7, 10, 7), (1.1, 20, 22), (None, 2, 98), (None, 30, 22)])
def test_nearest_neighbours_are_found_without_rounding_errors(scale, old, new):
    inputs = ["x", "", "scales"] if scale else ["x", "", "", "sizes"]
    node = helper.make_node("Resize", inputs, ["y"], coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    model = model_of([node], dict(x=(old,)), dict(scales=np.array([scale or 0], "f"), sizes=np.array([new])))
    np.testing.assert_array_equal(load(model)(x=np.arange(old))["y"], np.arange(new) * old // new)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint32, np.int64])
def test_integers_wrap_round_and_have_bits(dtype):
    limits = np.iinfo(dtype)
    a, b = np.random.default_rng(0).integers(limits.min, limits.max, (2, 200), dtype)
    for op_type, wanted in dict(Mul=a * b, Sub=a - b, BitwiseAnd=a & b, BitwiseOr=a | b, BitwiseXor=a ^ b).items():
        model = model_of([helper.make_node(op_type, ["a", "b"], ["y"])], dict(a=a.shape, b=b.shape), opset=18)
        for value in model.graph.input:
            value.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(a.dtype)
        np.testing.assert_array_equal(load(model, compile="never")(a=a, b=b)["y"], wanted, op_type, strict=True)


def test_a_mean_of_integers_drops_its_fraction():
    model = model_of([helper.make_node("ReduceMean", ["x"], ["y"], axes=[1], keepdims=0)], dict(x=(2, 3)))
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.INT32
    assert load(model, compile="never")(x=[[-7, 2, 1], [2**31 - 1, 2**31 - 1, 0]])["y"].tolist() == [-1, 1431655764]


def test_an_old_resize_rounds_up_as_it_shrinks():
    model = model_of([helper.make_node("Resize", ["x", "s"], ["y"])], dict(x=(4,)), dict(s=np.array([0.6], "f")), 10)
    assert load(model, compile="never")(x=[1, 2, 3, 4])["y"].tolist() == [1, 3]


@pytest.mark.parametrize("length, least", [(258, 255), (2000, 0), (2000, 255), (34000, 255)])
def test_quantised_sums_are_exact_at_any_length(length, least):
    b = np.random.default_rng(0).integers(least, 256 if least else 60, (length, 2), "u1")
    a = np.full((1, length), 255, "u1")
    a[0, 0] = 254
    model = model_of([helper.make_node("MatMulInteger", ["a", "b"], ["y"])], dict(a=a.shape), dict(b=b))
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.UINT8
    np.testing.assert_array_equal(
        load(model, compile="never")(a=a)["y"], (a @ b.astype("i8")).astype("i4"), strict=True
    )


def runtime_node(op_type, inputs, **attributes):
    names = [f"c{place}" for place in range(len(inputs))]
    node = helper.make_node(op_type, names, ["y"], domain="com.microsoft", **attributes)
    return load(model_of([node], {}, zip(names, inputs)), compile="never")()["y"]


def test_the_operators_of_onnx_runtimes_quantiser():
    rng, half, zero = np.random.default_rng(0), np.array(0.5, "f"), np.array(120, "u1")
    a, b = rng.integers(110, 130, (2, 4, 4), "u1")
    x, y, bias = (a - 120.0) / 2, (b - 120.0) / 2, np.arange(4, dtype="i4")
    operands = [a, half, zero, b, half, zero]
    for got, wanted in [
        (runtime_node("QLinearMul", [*operands, half, zero]), x * y),
        (runtime_node("QLinearConcat", [half, zero, *operands], axis=0), np.vstack([x, y])),
        (runtime_node("QGemm", [*operands, bias, half, zero], transB=1), x @ y.T + bias / 4),
    ]:
        np.testing.assert_array_equal(got, (np.round(2 * wanted) + 120).clip(0, 255).astype("u1"), strict=True)

    nibbles, scales = rng.integers(0, 16, (3, 2, 16), "u1"), rng.integers(1, 5, (3, 2, 1)).astype("f")
    packed, x = nibbles[..., ::2] + 16 * nibbles[..., 1::2], rng.integers(-3, 4, (2, 20)).astype("f")
    got = runtime_node("MatMulNBits", [x, packed, scales.ravel()], N=3, K=20, bits=4, block_size=16)
    np.testing.assert_array_equal(got, x @ ((nibbles - 8.0) * scales).reshape(3, 32)[:, :20].T)


@pytest.mark.parametrize("mask", [[3, 5], [[1, 1, 1, 0, 0], [1] * 5]])
def test_the_fused_operators_of_onnx_runtimes_optimiser(mask):
    rng = np.random.default_rng(0)
    x, w, b = (rng.standard_normal(shape, "f") for shape in ((2, 5, 4), (4, 12), (12,)))
    q, k, v = (x @ w + b).reshape(2, 5, 3, 2, 2).transpose(2, 0, 3, 1, 4)
    chances = np.exp(q @ k.swapaxes(2, 3) / 2**0.5)
    chances[0, ..., 3:] = 0
    wanted = (chances / chances.sum(3, keepdims=True) @ v).swapaxes(1, 2).reshape(x.shape)
    np.testing.assert_allclose(
        runtime_node("Attention", [x, w, b, np.array(mask, "i4")], num_heads=2), wanted, atol=1e-5
    )

    def normalised(y):
        return (y - y.mean(2, keepdims=True)) / y.std(2, keepdims=True) * w[0, :4] + b[:4]

    ids = rng.integers(0, 5, (2, 5), "i4")
    for got, y in [
        (runtime_node("SkipLayerNormalization", [x, x[::-1], w[0, :4], b[:4], b[8:]]), x + x[::-1] + b[8:]),
        (
            runtime_node("EmbedLayerNormalization", [ids, ids // 4, *x, w[:2, :4], w[0, :4], b[:4]]),
            x[0, ids] + x[1] + w[ids // 4, :4],
        ),
    ]:
        np.testing.assert_allclose(got, normalised(y), atol=1e-5)
