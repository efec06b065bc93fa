import json
import pickle
import re
from fractions import Fraction

import numpy as np
import pytest

import hbltile

MATMUL = "C[i,j] = A[i,k] * B[k,j]"


def test_tile_gives_the_commands_json(python):
    (nest,) = hbltile.tile(MATMUL, sizes=dict(i=64, j=96, k=80), cache=["1KiB", 8192], dtype=np.float32)
    done = python("-m", "hbltile", "tile", MATMUL, "i=64", "j=96", "k=80", "--cache=1K,8K", "--dtype=f32", "--json")
    assert json.loads(json.dumps([nest], default=str)) == json.loads(done.stdout)["nests"]
    assert (nest.exponent, nest.weights) == (Fraction(3, 2), [Fraction(1, 2)] * 3)
    assert nest.levels[1].arrays["C"].store_bytes == 64 * 96 * 4
    assert pickle.loads(pickle.dumps(nest)).levels[0].capacity_bytes == 1024


def test_the_other_analyses(root):
    shapes = dict(A=(4, 5), B=(5, 6))
    assert hbltile.bound("ik,kj->ij", shapes=shapes, cache="1MiB")[0].levels[0].lower_bound_bytes == 8 * (20 + 30 + 24)
    assert len(hbltile.sweep(root / "examples/matmul.hbl", cache="16KiB..64KiB").nests[0].levels) == 3
    assert [Fraction(1, 2)] * 3 in hbltile.polytope(MATMUL).vertices
    assert not hbltile.polytope(MATMUL, weights=[Fraction(1, 3)] * 3).member
    assert hbltile.show(MATMUL, shapes=shapes).flops == 240
    assert "grad(f, x)" in hbltile.show("size i = 3; f = x[i]^2; g = grad(f, x)", after="idle-bases").program
    assert "int product(" in hbltile.emit(MATMUL, shapes=shapes, name="product")


def test_the_analyses_take_a_c_file(tmp_path):
    path = tmp_path / "sum.c"
    path.write_text(
        "void f(int n, T y[n], T a[n][N]) { for (int i=0; i<n; i++) for (int j=0; j<N; j++) y[i] += a[i][j]; }"
    )
    options = dict(sizes=dict(n=5000), function="f", define=["T=double", "N=3"])
    assert hbltile.bound(str(path), **options)[0].iterations == 15000
    assert (hbltile.compile(hbltile.show(path, **options).program)(a=np.ones((5000, 3)))["y"] == 3).all()
    with pytest.raises(hbltile.Error, match="show"):
        hbltile.compile(path)


def test_a_compiled_program_takes_any_shapes_and_layouts():
    step = hbltile.compile("y[i] = A[i,j]*x[j]; loss = y[i]^2; g = grad(loss, x)", keep=["loss"])
    rng = np.random.default_rng(0)
    for a in [rng.random((3, 4)), rng.random((6, 5)).T[::2], np.arange(6).reshape(2, 3), np.ones((0, 2), ">f8")]:
        x = rng.random(a.shape[1])
        results = step(A=a, x=x)
        np.testing.assert_allclose(results["g"], 2 * a.T @ (a @ x))
        np.testing.assert_allclose(results["loss"], np.sum((a @ x) ** 2))
    assert pickle.loads(pickle.dumps(step))(A=[[2]], x=[3])["g"] == [24]


def test_types_optional_inputs_and_names():
    add = hbltile.compile("self[i] += rate * x[i]")
    x = np.ones(3, np.float32)
    np.testing.assert_array_equal(add(x=x, rate=0.5)["self"], x / 2, strict=True)
    start = np.ones(3)
    np.testing.assert_array_equal(add(x=x, rate=2, self=start)["self"], np.full(3, 3.0), strict=True)
    assert (start == 1).all()


def test_an_error_is_the_commands(python):
    text = "size i = 4\ny[i] = x[i] $ 2"
    with pytest.raises(hbltile.Error) as caught:
        hbltile.compile(text)
    assert str(caught.value) + "\n" == python("-m", "hbltile", "bound", text).stderr
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, ValueError) and (error.line, error.column) == (2, 13)


@pytest.mark.parametrize(
    "mistake, words",
    [
        (lambda: hbltile.compile(MATMUL, dict(j=2))(A=np.eye(2)), "'B' is missing"),
        (lambda: hbltile.compile(MATMUL)(B=np.eye(2)), "'A' is missing"),
        (lambda: hbltile.compile("y[i] = x[i+r] * w[r]")(x=[1, 2], w=[1]), "'i' has no extent"),
        (lambda: hbltile.tile(MATMUL, i=4), "sizes={'i': 4}"),
        (lambda: hbltile.compile(MATMUL)(A=np.eye(2), B=np.eye(2), Z=1), "'Z'"),
        (lambda: hbltile.compile(MATMUL)(A=np.eye(2), B=np.eye(3)), "'k'"),
        (lambda: hbltile.compile(MATMUL)(A=np.eye(2), B="text"), "real and complex numbers"),
        (lambda: hbltile.compile(MATMUL, colour="red"), "no option 'colour'"),
        (lambda: hbltile.compile(MATMUL, dtype="i8")(A=np.eye(2) / 2, B=np.eye(2)), "cannot hold its 0.5"),
        (lambda: hbltile.compile("x = solve(H, b)")(H=np.zeros((2, 2)), b=np.ones(2)), "singular"),
        (lambda: hbltile.compile("size i, j = 9999999; C[i,j] = 1")(), "memory"),
        (lambda: hbltile.bound(MATMUL, {"i\0": 1}), "NUL"),
        (lambda: hbltile.bound(MATMUL, shapes=dict(A=(2**64 + 2, 2))), "2^56"),
        (lambda: hbltile.bound("absent.hbl"), "cannot read absent.hbl"),
        (lambda: hbltile.bound(None), "NoneType"),
    ],
)
def test_mistakes(mistake, words):
    with pytest.raises(hbltile.Error, match=re.escape(words)):
        mistake()


def test_a_missing_compiler_is_a_warning(monkeypatch):
    monkeypatch.setenv("CC", "absent-compiler")
    with pytest.warns(RuntimeWarning, match="absent-compiler") as caught:
        assert hbltile.compile("C[i,j] = A[i,k] * A[k,j]", compile="always")(A=np.ones((130, 130)))["C"][0, 0] == 130
    assert caught[0].filename == __file__
