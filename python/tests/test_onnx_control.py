"""Branches, loops and sequences, and translations that serve many sizes."""

import numpy as np
import onnx.parser
import pytest
from test_onnx import check_model, model_of, random_step

import hbltile
from hbltile.onnx import load, translate

X = np.random.default_rng(0).standard_normal((5, 3), np.float32)


def parsed(graph):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> test {graph}')


def run(graph, **inputs):
    return list(load(parsed(graph), compile="never")(**inputs).values())


@pytest.mark.parametrize("compile", ["never", "always"])
def test_a_counted_loop_swaps_its_states_and_stacks_its_steps(compile):
    model = parsed("""(float[n,3] x, float[3] u) => (float[3] a, float[3] b, float[n,3] all) <bool yes = {1}> {
        n = Shape<end = 1>(x)
        zero = Sub(u, u)
        a, b, all = Loop(n, yes, u, zero) <body = step (int64 t, bool on, float[3] p, float[3] q) => (on, r, p, q) {
            row = Gather(x, t)
            r = Add(q, row) }> }""")
    function = load(model, compile=compile)
    for x in (X, X[:2], X[:0]):
        p, q, shown = X[0], 0 * X[0], []
        for row in x:
            p, q, shown = q + row, p, [*shown, q]
        for got, wanted in zip(function(x=x, u=X[0]).values(), (p, q, np.reshape(shown, x.shape))):
            np.testing.assert_array_equal(got, wanted)


def test_a_loop_that_the_data_ends():
    graph = """(float x, int64 most, bool start) => (float y) <float two = {2}> {
        y = Loop(most, start, x) <body = step (int64 t, bool on, float p) => (again, half) {
            half = Div(p, two)
            again = Greater(half, two) }> }"""
    results = [run(graph, x=100, most=most, start=start) for most, start in ((99, True), (2, True), (99, False))]
    assert results == [[100 / 64], [25], [100]]


def test_a_loop_whose_steps_differ_is_written_out():
    graph = """(float[n,3] x) => (float[m,3] grown, float[k,3] joined) <int64 count = {3}> {
        none = SequenceEmpty()
        grown, list = Loop(count, "", x, none) <body = step (int64 t, bool on, p, old) => (on, longer, new) {
            longer = Concat<axis = 0>(p, x)
            new = SequenceInsert(old, p) }>
        joined = ConcatFromSequence<axis = 0>(list) }"""
    for got, copies in zip(run(graph, x=X), (4, 6)):
        np.testing.assert_array_equal(got, np.tile(X, (copies, 1)))
    with pytest.raises(hbltile.Error, match="too many to write out"):
        run(graph.replace("{3}", "{1000000000}").replace("Concat<axis = 0>(p, x)", "Identity(p)"), x=X)


def test_a_scan_along_other_axes_and_directions():
    graph = """(float[5,3] x, float[5] start) => (float[5] last, float[5,3] all) {
        last, all = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
            scan_output_axes = [1], scan_output_directions = [1],
            body = step (float[5] p, float[5] column) => (sum, sum) { sum = Add(p, column) }> }"""
    last, every = run(graph, x=X, start=np.zeros(5))
    np.testing.assert_array_equal(every, X[:, ::-1].cumsum(1)[:, ::-1])
    np.testing.assert_array_equal(last, every[:, 0])


def test_a_branch_that_is_not_taken_does_not_run():
    graph = """(float[5,3] x, int64 at) => (float[3] y) <int64 length = {5}, int64 first = {0}> {
        fits = Less(at, length)
        y = If(fits) <then_branch = a () => (row) { row = Gather(x, at) },
                      else_branch = b () => (other) { other = Gather(x, first) }> }"""
    np.testing.assert_array_equal([run(graph, x=X, at=at)[0] for at in (3, 9)], X[[3, 0]])


def test_a_flag_chooses_between_branches_of_different_shapes():
    graph = """(float[5,3] x, bool[1] wide) => (y) {
        y = If(wide) <then_branch = a () => (both) { both = Concat<axis = 1>(x, x) },
                      else_branch = b () => (less) { less = Neg(x) }> }"""
    assert [run(graph, x=X, wide=[wide])[0].shape for wide in (True, False)] == [(5, 6), (5, 3)]
    assert "y[5,6]" in translate(parsed(graph), dict(wide=1)).program
    with pytest.raises(hbltile.Error, match="'wide=1'"):
        translate(parsed(graph), to_run=True)


@pytest.mark.parametrize("largest", [0, 1])
def test_the_top_of_ties_infinities_and_nans(largest):
    x = np.random.default_rng(0).choice(np.array([-np.inf, -1, 0, 2, np.inf, np.nan], "f"), (12, 3))
    graph = "(float[12,3] x) => (v, i) <int64[1] k = {11}> { v, i = TopK<axis = 0, largest = %d>(x, k) }" % largest
    values, places = run(graph, x=x)
    wanted = np.argsort(np.nan_to_num(x, nan=4, posinf=3, neginf=-3) * (1 - 2 * largest), 0, "stable")[:11]
    np.testing.assert_array_equal(places, wanted)
    np.testing.assert_array_equal(values, np.take_along_axis(x, wanted, 0))


def test_one_translation_serves_every_length_of_an_attention():
    model = parsed("""(float[n,t,6] x) => (float[n,2,t,t] y)
        <int64 zero = {0}, int64 one = {1}, int64[2] heads = {2, -1}, int64[1] last = {1}> {
        front = Shape<end = 2>(x)
        shape = Concat<axis = 0>(front, heads)
        split = Reshape(x, shape)
        q = Transpose<perm = [0, 2, 1, 3]>(split)
        k = Transpose<perm = [0, 2, 3, 1]>(split)
        scores = MatMul(q, k)
        t = Gather(front, one)
        places = Range(zero, t, one)
        rows = Unsqueeze(places, last)
        earlier = LessOrEqual(places, rows)
        length = Cast<to = 1>(t)
        y = Where(earlier, scores, length) }""")
    function = load(model, compile="never")
    for n, t in ((2, 7), (3, 2), (6, 6), (2, 41)):
        x = np.random.default_rng(t).integers(-3, 4, (n, t, 2, 3)).astype("f")
        wanted = np.where(np.tri(t, dtype=bool), np.einsum("nthe,nshe->nhts", x, x), t)
        np.testing.assert_array_equal(function(x=x.reshape(n, t, 6))["y"], wanted)
    assert len(function._templates) == 1


def test_random_chains_on_new_sizes_agree_with_fresh_translations():
    """Where a chain does not fit the new sizes, both must refuse them."""

    def outcome(function, x):
        try:
            return next(iter(function(t0=x).values()))
        except hbltile.Error as error:
            return str(error)

    for seed in range(25):
        rng = np.random.default_rng(seed)
        x = last = rng.random((2, 6, 4), np.float32)
        nodes, weights = [], {}
        for k in range(4):
            op_type, constants, attributes = random_step(rng, last)
            own = {f"c{k}_{place}": np.array(constant) for place, constant in enumerate(constants)}
            nodes.append(onnx.helper.make_node(op_type, [f"t{k}", *own], [f"t{k + 1}"], **attributes))
            traced = load(model_of(nodes, dict(t0=tuple("abc")), weights := weights | own), compile="never")
            last = outcome(traced, x)
        for shape in rng.choice([1, 2, 3, 4, 4, 6, 6, 12], (5, 3)).tolist():
            x, fixed = rng.random(shape, np.float32), load(model_of(nodes, dict(t0=shape), weights), compile="never")
            np.testing.assert_array_equal(outcome(traced, x), outcome(fixed, x), f"seed {seed}")


def test_a_shape_that_is_computed_in_floats():
    model = parsed("""(float[n] x) => (float[m] y) <float half = {0.5}, int64[1] zero = {0}> {
        n = Shape(x)
        real = Cast<to = 1>(n)
        less = Mul(real, half)
        end = Cast<to = 7>(less)
        y = Slice(x, zero, end) }""")
    check_model(model, x=X.ravel())
