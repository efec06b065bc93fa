"""Complex programs against NumPy's complex numbers, and their derivatives against finite differences."""

import ctypes
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from conftest import MPI_ON_ONE_MACHINE

import hbltile

SEEDS = range(int(os.environ.get("HBLTILE_TEST_SEEDS", "1")))


def random(rng, *shape):
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


def run(text, **inputs):
    return hbltile.compile(text, compile="never")(**inputs)


def close(got, wanted, tolerance=1e-11):
    assert np.shape(got) == np.shape(wanted) and np.iscomplexobj(got) == np.iscomplexobj(wanted)
    np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * np.abs(wanted).max(initial=1e-300))


@pytest.fixture
def command(tmp_path):
    def call(*arguments, fails=False, launcher=()):
        words = [*launcher, Path(os.environ["HBLTILE_BUILD"], "hbltile"), *map(str, arguments)]
        done = subprocess.run(
            words, cwd=tmp_path, env=os.environ | MPI_ON_ONE_MACHINE, capture_output=True, text=True, timeout=120
        )
        assert (done.returncode != 0) == fails, done.stderr
        return done.stderr if fails else done.stdout

    return call


def hostile(rng, dtype):
    """Each pair of parts from the whole range, and points near 1, -1, i and -i."""
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal * 5, info.tiny, info.tiny**0.5, 1e-9, 0.3, 1, 1.5, 40, np.log(info.max) + 0.2]
    parts = np.array([sign * x for x in [*sizes, info.max**0.5 * 3, info.max * 0.6] for sign in (1.0, -1.0)])
    grid = np.empty((parts.size, parts.size), complex)
    grid.real, grid.imag = parts[:, None], parts
    near = np.add.outer([1, -1, 1j, -1j], 1e-5 * random(rng, 8))
    return np.concatenate([grid.ravel(), near.ravel(), 2 * random(rng, 200)]).astype(dtype)


def check_each(got, wanted, z, units):
    """Wherever the true value is in range, by its own size."""
    info = np.finfo(z.dtype)
    usable = (abs(wanted.real) < info.max) & (abs(wanted.imag) < info.max)
    wrong = usable & ~(abs(got - wanted) <= units * (info.eps * abs(wanted) + info.smallest_subnormal))
    assert not wrong.any(), (z[wrong][:4], got[wrong][:4], wanted[wrong][:4])


TWINS = {name: getattr(np, name) for name in "abs sqrt exp log sin cos tan sinh cosh tanh conj real imag round".split()}
TWINS |= {"atan": np.arctan, "expm1": lambda z: np.where(abs(z) < 1, 2 * np.exp(z / 2) * np.sinh(z / 2), np.exp(z) - 1)}
TWINS |= {"log1p": lambda z: np.where(abs(z) < 0.5, 2 * np.arctanh(z / (2 + z)), np.log(z - (-1 + 0j)))}


@pytest.mark.parametrize(
    "dtype, policy", [(np.complex64, "never"), (np.complex128, "never"), (np.complex128, "always")]
)
def test_functions_keep_their_digits_over_the_whole_range(dtype, policy):
    z = hostile(np.random.default_rng(0), dtype)
    names = TWINS if policy == "never" else ["abs", "sqrt"]
    got = hbltile.compile("\n".join(f"{name}_[i] = {name}(z[i])" for name in names), compile=policy)(z=z)
    for name in names:
        with np.errstate(all="ignore"):
            wanted = TWINS[name](z.astype(np.clongdouble))
            assert got[name + "_"].dtype == (z.real.dtype if name in ("abs", "real", "imag") else dtype)
            try:
                check_each(got[name + "_"], wanted, z, 8)
            except AssertionError as error:
                raise AssertionError(f"{name}: {error}") from None


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_quotients_and_powers(dtype):
    rng = np.random.default_rng(1)
    z = hostile(rng, dtype)
    z = z[(abs(z) > np.finfo(dtype).tiny * 1e8) | (z == 0)]  # as in NumPy, subnormal operands lose digits
    w = np.concatenate([z[:100], rng.permutation(z)[100:]])
    with np.errstate(all="ignore"):
        check_each(run("q[i] = z[i] / w[i]", z=z, w=w)["q"], z.astype(np.clongdouble) / w, z, 4)

    z, w, x = random(rng, 50).astype(dtype), random(rng, 50).astype(dtype), rng.standard_normal(50).astype(z.real.dtype)
    z[:3], w[:2] = 0, [0, 2]
    for text in ["z^w", "z^2", "z^7", "z^-3", "z^0", "z^0.5", "z^1.25", "x^w", "2^w", "w/2j", "x/w", "1j^2*x"]:
        with np.errstate(all="ignore"):
            wanted = eval(text.replace("^", "**"), dict(z=z.astype(complex), w=w.astype(complex), x=x.astype(float)))
            body = "".join(f"{c}[i]" if c in "zwx" else c for c in text)
            got = run(f"y[i] = {body}", **{k: v for k, v in dict(z=z, w=w, x=x).items() if k in text})["y"]
            check_each(got, wanted, z, 32)


def test_nested_functions_stay_within_the_limits():
    z = random(np.random.default_rng(2), 30) / 2
    got = run("y[i] = sqrt(log(tanh(1 / (sqrt(z[i]) + exp(sin(z[i] / (1 + z[i]^5))))) + 2j))", z=z)["y"]
    close(got, np.sqrt(np.log(np.tanh(1 / (np.sqrt(z) + np.exp(np.sin(z / (1 + z**5))))) + 2j)))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_products_are_numpys(seed):
    rng = np.random.default_rng(seed)
    for _ in range(120):
        extents = dict(zip("ijklm", rng.choice([1, 2, 3, 5, 8, 37], 5).tolist()))
        terms = ["".join(rng.permutation(list(extents))[: rng.integers(4)]) for _ in range(rng.integers(2, 5))]
        used = sorted(set("".join(terms)))
        result = "".join(rng.permutation(used)[: rng.integers(4)]) if used else ""
        inputs, factors, values = {}, [], []
        for k, term in enumerate(terms):
            x = random(rng, *(extents[c] for c in term))
            inputs[f"x{k}"] = x = np.array(x.real if k and rng.random() < 0.25 else x)
            form, twin = [("{}", x), ("{}", x), ("conj({})", x.conj()), ("(2 + {})", 2 + x)][rng.integers(4)]
            factors.append(form.format(f"x{k}[{','.join(term)}]" if term else f"x{k}"))
            values.append(twin)
        wanted = np.einsum(f"{','.join(terms)}->{result}", *values, optimize=True)
        forms = [("{}", wanted), ("-{} / 3", -wanted / 3), ("imag({})", wanted.imag), ("conj({})", wanted.conj())]
        form, wanted = forms[rng.choice(4, p=[0.55, 0.15, 0.15, 0.15])]
        text = f"{'y[' + ','.join(result) + ']' if result else 'y'} = {form.format(' * '.join(factors))}"
        np.testing.assert_allclose(run(text, **inputs)["y"], wanted, atol=1e-11 * (1 + abs(wanted).max()), err_msg=text)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_kernels_take_pairs_apart_and_interleave_them(dtype):
    rng = np.random.default_rng(13)
    z, w, g, s = (random(rng, *shape).astype(dtype) for shape in [(203,), (203,), (3, 4), (5, 4, 43)])
    text = "p[i] = z[i] * w[i]; d = conj(z[i]) * w[i]; t[a,m,b] = g[m,n] * s[a,n,b]; t[a,m,b] += g[m,n] * s[a,n,b]"
    got = hbltile.compile(text, compile="always")(z=z, w=w, g=g, s=s)
    for name, wanted in dict(p=z * w, d=np.vdot(z, w), t=2 * g @ s).items():
        close(got[name], wanted, 100 * np.finfo(dtype).eps)


def test_a_polynomials_derivatives_at_zero():
    c, z = random(np.random.default_rng(14), 4), np.array(0j)
    got = run("p = c[k] * z^value(k); loss = real(p); g = grad(loss, z); h = hvp(loss, z, v)", c=c, z=z, v=z + 1)
    close(got["g"], c[1].conj())
    close(got["h"], 2 * c[2].conj())


def test_integer_arrays_pick_complex_elements():
    rng = np.random.default_rng(17)
    z, a, n = random(rng, 40), random(rng, 40, 40), rng.integers(0, 40, 40)
    wanted = np.zeros(40, complex)
    np.add.at(wanted, n, z * z)
    close(run("array y[40]; y[n[i]] += z[i] * z[i]", z=z, n=n)["y"], wanted)
    close(run("y[i] = a[i,j] * z[n[j]]", a=a, z=z, n=n)["y"], a @ z[n])
    close(run("y[i] = a[i,j] * z[j] where j <= at", a=a, z=z, at=np.int64(9))["y"], a[:, :10] @ z[:10])


def test_a_const_may_be_complex():
    x = np.arange(3, dtype=np.float32)
    got = run("size n = 8; const w = exp(2j / n); const v = 2 * w; function f(t) = t * w; y[i] = v * f(x[i])", x=x)["y"]
    assert got.dtype == np.complex64
    close(got, 2 * np.exp(0.5j) * x, 1e-6)
    close(run("const w = 1j; function y = f(x, c) { y[i] = w * c * x[i] }; y = f(x, 2j)", x=x)["y"], -2 * x + 0j)


@pytest.mark.parametrize("call", ["w, U = eigh(A)", "U, S, V = svd(A)", "U, R = qr(A)"])
def test_a_shown_factorization_reads_back(call, command):
    a = random(np.random.default_rng(16), 4, 4)
    text = f"array A[4,4] c128; {call}; loss = real(U[i,0] * U[i,1]); G = grad(loss, A); output U, G"
    again = run(command("show", text), A=a.view(float).reshape(4, 4, 2))
    for name, wanted in run(text, A=a).items():
        close(again[name].view(complex)[..., 0], wanted)


def test_products_are_ordered_and_real_operands_are_not_widened():
    def flops(text, **types):
        declarations = "".join(f"array {name}[200,200] {dtype}; " for name, dtype in types.items())
        return hbltile.show(f"size i, j, k = 200; {declarations}{text}").flops

    assert flops("C[i,j] = A[i,k] * B[k,j]", A="c128", B="c128") == pytest.approx(8 * 200**3, 0.01)
    assert flops("C[i,j] = A[i,k] * B[k,j]", A="f64", B="c128") == pytest.approx(4 * 200**3, 0.01)
    assert flops("array x[200] c128; y[i] = A[i,j] * B[j,k] * x[k]", A="c128", B="c128") < 20 * 200**2


def test_updates_conditions_padding_and_blocks():
    rng = np.random.default_rng(3)
    a, x, w, r = random(rng, 20, 20), random(rng, 20), random(rng, 5), rng.random(20)
    got = run(
        """array x[20] c128 pad 0; size p, i = 20
        lower[i] = A[i,j] * x[j] where j <= i
        both[i] = r[i]; both[i] -= A[j,i] * x[j] + 2j * x[j] * A[i,j]
        blurred[p] = x[p+s-2] * w[s]
        full[p+s] = x[p] * w[s]
        part[i,j] = A[i,j]; part[i,i] = r[i]
        products[i] = prod(j: A[i,j]); total *= w[s]; running[i] = x[i]; running[i] *= A[i,j] where j < i
        v[i] = 1
        for s { v[i] = v[i] * w[s] + 1; states[s,i] = v[i] }
        z = 1; repeat 100 until abs(z) < 0.01 { z = z * 0.5j }
        u[i] = 0; fixpoint u tol 1e-14 { u[i] = x[i] + A[i,j] * u[j] / 20 }
        same[i] = (x[i] == A[i,i]) + 2 * (x[i] != conj(conj(x[i])))
        output lower, both, blurred, full, part, products, total, running, states, z, u, same""",
        A=a, x=x, w=w, r=r,
    )  # fmt: skip
    part, states = a.copy(), [np.ones(20)]
    np.fill_diagonal(part, r)
    for factor in w:
        states.append(states[-1] * factor + 1)
    wanted = dict(lower=np.tril(a) @ x, both=r - a.T @ x - 2j * a @ x, blurred=np.convolve(x, w[::-1], "same"))
    wanted |= dict(full=np.convolve(x, w), part=part, products=a.prod(1), total=w.prod(), states=np.array(states[1:]))
    wanted |= dict(running=x * np.where(np.tri(20, k=-1), a, 1).prod(1), z=0.5j**7, same=np.zeros(20))
    wanted |= dict(u=np.linalg.solve(np.eye(20) - a / 20, x))
    for name, value in wanted.items():
        close(got[name], value)


def test_types_follow_the_inputs():
    z, x = np.ones(3, np.complex64), np.ones(3, np.float32)
    got = run("y[i] = c * z[i] * 0.1j; n = abs(z[i]); t[i] = 2 * x[i]", z=z, x=x, c=2 + 1j)
    assert [got[name].dtype for name in "ynt"] == [np.complex64, np.float32, np.float32]
    close(got["y"], (2 + 1j) * 0.1j * z, 1e-6)
    assert run("y[i] = z[i] * x[i]", z=z, x=x.astype(float))["y"].dtype == np.complex128
    assert run("x[i] += 1j", x=x)["x"].tolist() == [1 + 1j] * 3
    assert hbltile.compile("y[i] = sqrt(x[i])", dtype=complex)(x=-x)["y"].tolist() == [1j] * 3
    assert run("function f(x) = 2j * conj(x); y[i] = f(x[i])", x=x)["y"].tolist() == [2j] * 3
    assert run("function real(x) = 3 * x; y[i] = real(x[i])", x=x)["y"].tolist() == [3] * 3


@pytest.mark.parametrize(
    "text, message",
    [
        ("y[i] = max(z[i], 0)", "no order"),
        ("const w = 1j; const w = 2; y[i] = w * z[i]", "cannot be defined again"),
        ("const w = 2; const w = 1j; y[i] = w * z[i]", "a name of its own"),
        ("const w = 1j; w = z[i]", "cannot be assigned"),
        ("const w = 1j; size i = w; y[i] = z[i]", "only real numbers can stand here"),
        ("size i, j = 3; A[i,j] = real(z[i] * z[j]); Q, R = complex_qr(A)", "even numbers"),
        ("size i, j = 2; A[i,j] = z[i] * z[j]; Q, R = complex_qr(A)", "use qr"),
        ("y[i] = (z[i] < 1)", "no order"),
        ("m max= z[i]", "no order"),
        ("m = argmax(i: z[i])", "no order"),
        ("y[i] = erf(z[i])", "'erf' is for real numbers"),
        ("array y[3] f64; y[i] = z[i]", "declare it c128"),
        ("array z[3] f64; y[i] = z[i]", "complex"),
        ("loss = z[i]^2; g = grad(loss, z)", "real loss"),
        ("y[i] = z[i]^2; J = jacobian(y, z)", "both complex"),
        ("y[i] = abs(z[i]); g = vjp(y, z, z)", "which is real"),
        ("y[j] = z[2j]", r"2\*j"),
        ("array z[3] c128 pad 1; y[i] = z[i+1]", "pad"),
    ],
)
def test_what_has_no_meaning_is_refused(text, message):
    with pytest.raises(hbltile.Error, match=message):
        run(text, z=np.ones(3, complex))


def leading(vectors):
    entries = np.take_along_axis(vectors, abs(vectors).argmax(-2)[..., None, :], -2)
    return entries / abs(entries)


@pytest.mark.parametrize("n", [1, 5, 40])
@pytest.mark.parametrize("dtype, tolerance", [(np.complex128, 1e-10), (np.complex64, 1e-3)])
def test_solvers_and_factorizations_are_numpys(n, dtype, tolerance):
    rng = np.random.default_rng(n)
    a, b, t = (random(rng, *shape).astype(dtype) for shape in [(n, n), (n, 3), (2, n + 3, n)])
    got = run(
        """x = solve(A, b); transposed[j,c] = solve(A[i,j], b[i,c]); other[i,c] = solve(A[i,j], r[j,c]); V = inverse(A)
        of_real = solve(G, b); w, E = eigh(A); U[n,p,m], S[n,m], W[n,m,j] = svd(T[n,p,j])
        Q[n,p,m], R[n,m,j] = qr(T[n,p,j]); Qw[n,j,m], Rw[n,m,p] = qr(F[n,j,p])""",
        A=a, b=b, T=t, r=b.real, G=a.real, F=t.swapaxes(1, 2),
    )  # fmt: skip
    a, t = a.astype(complex), t.astype(complex)
    w, e = (x[..., ::-1] for x in np.linalg.eigh((a + a.conj().T) / 2))
    u, s, v = np.linalg.svd(t, full_matrices=False)
    wanted = dict(x=np.linalg.solve(a, b), transposed=np.linalg.solve(a, b), other=np.linalg.solve(a.T, b.real))
    wanted |= dict(V=np.linalg.inv(a), of_real=np.linalg.solve(a.real, b), w=w, E=e / leading(e))
    wanted |= dict(U=u / leading(u), S=s, W=v * leading(u).swapaxes(1, 2))
    for suffix, matrix in [("", t), ("w", t.swapaxes(1, 2))]:
        q, r = np.linalg.qr(matrix)
        signs = np.sign(np.diagonal(r, 0, 1, 2).real)
        wanted |= {"Q" + suffix: q * signs[:, None], "R" + suffix: r * signs[..., None]}
    for name, value in wanted.items():
        close(got[name], value, tolerance)


@pytest.mark.parametrize("n", [3, 30])
def test_singular_and_degenerate_matrices(n):
    x = random(np.random.default_rng(4), n)
    with pytest.raises(hbltile.Error, match="singular"):
        run("V = inverse(A)", A=np.outer(x, 2.0 ** np.arange(n) * 1j))
    got = run("w, E = eigh(A); U, S, V = svd(A); Q, R = qr(A)", A=np.outer(x, x.conj()))
    for name in "EUVQ":
        close(got[name].conj().T @ got[name], np.eye(n, dtype=complex))
    with pytest.raises(hbltile.Error, match="eigenvalue"):
        run("w, E = eigh(A); y[i] = E[i,1]; loss = real(y[i]); g = grad(loss, A)", A=np.eye(n, dtype=complex))


FUNCTIONS_OF_A = [
    "Y[i,j] = A[i,k] * conj(A[j,l]) * B[k,l]",
    "Y[i,j] = sqrt(A[i,j]) * exp(A[j,i]) / (B[i,j] + A[i,j]) + abs(A[i,j])",
    "Y[i,j] = log(A[i,j]) + tanh(A[i,j]) + sin(A[i,j]) + atan(A[i,j]) + expm1(A[i,j])",
    "Y[i,j] = A[i,j]^B[i,j] + B[i,j]^A[i,j] + A[i,j]^-2",
    "Y[i,j] = prod(k: A[i,k]) * B[i,j]",
    "Y[i,j] = B[i,j]; repeat 3 { Y[i,j] = Y[i,k] * A[k,j] / 3 }",
    "Y = solve(A, B)",
    "Y = inverse(A)",
    "w, U = eigh(A); Y[i,m] = U[i,m] * w[m]",
    "size m = 2; w[m], U[i,m] = eigh(A[i,j]); Y[i,j] = U[i,m] * B[m,j]",
    "U, S, V = svd(A); Y[i,j] = U[i,j] * S[j] + V[i,j]",
    "size p = 3; T[p,j] = A[p,j]; U[p,m], S[m], V[m,j] = svd(T[p,j]); Y[i,j] = B[i,p] * U[p,m] + V[m,j]",
    "Q, R = qr(A); Y[i,j] = Q[i,j] + R[i,j]",
]


@pytest.mark.parametrize("text", FUNCTIONS_OF_A)
def test_derivatives_agree_with_finite_differences(text):
    rng = np.random.default_rng(5)
    a, b, d, seed = (random(rng, 5, 5) for _ in range(4))
    a[0, :4] = (
        [2, -0.5, 0.5j, -0.25j] if "log" not in text and "sqrt" not in text and "^" not in text else [2, 1, 0.5j, -0.5j]
    )
    text = f"array A[5,5] c128; array B[5,5] c128; size i, j, k, l = 5; unused = B[0,0]; {text}\n"
    text += "loss = real(conj(W[i,j]) * Y[i,j]); G = grad(loss, A)\n"
    got = run(text + "T_ = jvp(Y, A, D); H = hvp(loss, A, D); output G, T_, H", A=a, B=b, W=seed, D=d)

    after, before = (run(text + "output Y, G", A=a + step * d, B=b, W=seed) for step in (1e-6, -1e-6))
    slope = (after["Y"] - before["Y"]) / 2e-6
    close(got["T_"], slope, 1e-6)
    close(np.vdot(got["G"], d).real, np.vdot(seed, slope).real, 1e-6)
    close(got["H"], (after["G"] - before["G"]) / 2e-6, 1e-5)


def test_gradients_are_pytorchs_and_jacobians_have_the_arrays_axes():
    rng = np.random.default_rng(6)
    z, x, a = np.array([0, 3 + 4j, -2j]), rng.random(4), random(rng, 3, 4)
    got = run(
        """square = abs(z[i])^2; size_ = abs(z[i]); g = grad(square, z); h = grad(size_, z)
        y[i] = A[i,j] * x[j]; J = jacobian(y, x); r[i] = abs(z[i])^2; K = jacobian(r, z); v = vjp(y, x, z)""",
        z=z, x=x, A=a,
    )  # fmt: skip
    for name, value in dict(g=2 * z, h=[0, 0.6 + 0.8j, -1j], J=a, K=np.diag(2 * z), v=(a.conj().T @ z).real).items():
        close(got[name], value)


def test_gradients_through_shared_factors_and_fixed_points():
    rng = np.random.default_rng(12)
    a, b = random(rng, 20, 20) / 20, random(rng, 20)
    inverse = np.linalg.inv(np.eye(20) - a)
    solved = "M[i,j] = (value(i) == value(j)) - A[i,j]; z = solve(M, b)"
    for text in [solved, "z[i] = 0 * b[i]; fixpoint z tol 1e-14 { z[i] = b[i] + A[i,j] * z[j] }"]:
        got = run(text + "\nloss = abs(z[i])^2; g = grad(loss, b); output g", A=a, b=b)
        close(got["g"], 2 * inverse.conj().T @ inverse @ b)


def test_a_projector_on_repeated_eigenvalues_has_a_gradient():
    rng = np.random.default_rng(7)
    q, b, d = np.linalg.qr(random(rng, 4, 4))[0], random(rng, 4, 4), random(rng, 4, 4)
    a = q * [3, 3, 1, 0] @ q.conj().T
    text = "size m = 2; w[m], U[i,m] = eigh(A[i,j]); loss = real(U[i,m] * conj(U[j,m]) * B[i,j])"
    after, before = (run(text + "; output loss", A=a + step * d, B=b)["loss"] for step in (1e-6, -1e-6))
    close(np.vdot(run(text + "; G = grad(loss, A); output G", A=a, B=b)["G"], d).real, (after - before) / 2e-6, 1e-6)


def sparse_random(rng, n, m):
    return scipy.sparse.coo_array(random(rng, n, m) * (rng.random((n, m)) < 0.1))


def test_sparse_arrays():
    rng = np.random.default_rng(8)
    s, x, u, v = sparse_random(rng, 30, 30), random(rng, 30), random(rng, 30, 4), random(rng, 30, 4)
    got = run(
        """y[i] = S[i,j] * x[j]; P[i,r] = conj(S[j,i]) * U[j,r]; scaled[i,j] = x[i] * S[i,j]; square[i,k] = S[i,j] * S[j,k]
        chain[r] = x[i] * S[i,j] * U[j,r]; of_real[i] = R[i,j] * x[j]; sizes[i,j] = abs(S[i,j]); roots[i,j] = sqrt(S[i,j]) where stored(S[i,j])
        loss = abs(S[i,j] - sum(r: U[i,r] * V[j,r]))^2 where stored(S[i,j]); g = grad(loss, U); h = grad(loss, S)
        turned[i,j] = 1j * R[i,j]; array kept[30,30] sparse; kept[i,j] = D[i,j]""",
        S=s, R=s.real, x=x, U=u, V=v, D=s.toarray(),
    )  # fmt: skip
    d = s.toarray()
    residual = (d - u @ v.T) * (d != 0)
    wanted = dict(y=d @ x, P=d.conj().T @ u, chain=x @ d @ u, of_real=d.real @ x, g=-2 * residual @ v.conj())
    for name, value in wanted.items():
        close(got[name], value)
    for name, value in dict(
        scaled=x[:, None] * d, square=d @ d, sizes=abs(d), roots=d**0.5, h=2 * residual, kept=d, turned=1j * d.real
    ).items():
        assert got[name].nnz == np.count_nonzero(value), name
        close(got[name].toarray(), value)
    close(hbltile.einsum("ij,jr->ir", s.tocsr(), u), d @ u)


def test_files_of_each_format(command, tmp_path):
    rng = np.random.default_rng(9)
    s = sparse_random(rng, 12, 12)
    d, files = s.toarray(), {}
    for name, value in {"c": d, "f": np.asfortranarray(d), "swapped": d.astype(">c16"), "real": d.real}.items():
        np.save(tmp_path / f"{name}.npy", value)
        files[f"{name}.npy"] = value
    for form in ["coo", "csc", "bsr", "dia"]:
        scipy.sparse.save_npz(tmp_path / f"{form}.npz", s.asformat(form))
        files[f"{form}.npz"] = d
    for symmetry, m in {
        "general": s,
        "symmetric": s + s.T,
        "skew-symmetric": s - s.T,
        "hermitian": s + s.conj().T,
    }.items():
        for kind, value in {"list": m, "array": m.toarray()}.items():
            scipy.io.mmwrite(tmp_path / f"{symmetry}-{kind}.mtx", value, symmetry=symmetry, precision=17)
            files[f"{symmetry}-{kind}.mtx"] = m.toarray()
    command("run", "B[i,j] = A[i,j]", "--in", "A=coo.npz", "--out", "B=saved.tns")
    files["saved.tns"] = d

    for path, value in files.items():
        command("run", "B[i,j] = 1j * A[i,j]", "--dtype", "c128", "--check", "--in", f"A={path}", "--out", "B=b.npy")
        close(np.load(tmp_path / "b.npy"), 1j * value)
    np.save(tmp_path / "narrow.npy", d.astype(np.complex64))
    command("run", "B[i] = A[i,j]", "--in", "A=narrow.npy", "--out", "B=b.npy")
    assert np.load(tmp_path / "b.npy").dtype == np.complex64
    assert "declare it c128" in command("run", "array A[12,12] f64; s = A[i,j]", "--in", "A=c.npy", fails=True)


@pytest.mark.skipif(not list(Path(os.environ["HBLTILE_BUILD"]).glob("hbltile-mpi-*.so")), reason="no MPI")
def test_ranks_read_and_write_their_parts(command, tmp_path):
    rng = np.random.default_rng(11)
    a, r, s = np.asfortranarray(random(rng, 9, 9)), rng.random((9, 9)), sparse_random(rng, 9, 9)
    np.save(tmp_path / "A.npy", a)
    np.save(tmp_path / "R.npy", r)
    scipy.io.mmwrite(tmp_path / "S.mtx", s)
    text = "array R[9,9] c128; C[i,j] = A[i,k] * R[k,j]; w, U = eigh(C); T[i,j] = S[i,j] * A[j,i]; output C, w, T"
    files = "--in A=A.npy --in R=R.npy --in S=S.mtx --out C=C.npy --out w=w.npy --out T=T.tns".split()
    command("run", text, *files, "--mpi", launcher=["mpirun", "-n", "3"])
    close(np.load(tmp_path / "C.npy"), a @ r)
    close(np.load(tmp_path / "w.npy"), np.linalg.eigvalsh(a @ r + (a @ r).conj().T)[::-1] / 2)
    close(hbltile.load(tmp_path / "T.tns").toarray(), s.toarray() * a.T)


@pytest.mark.skipif(not list(Path(os.environ["HBLTILE_BUILD"]).glob("hbltile-mpi-*.so")), reason="no MPI")
def test_ranks_factorize_a_matrix_as_large_as_real_ones_that_they_spread(command, tmp_path):
    a = random(np.random.default_rng(12), 70, 70)
    np.save(tmp_path / "A.npy", a)
    text = "w, U = eigh(A); L, S, V = svd(A); output w, U, L, S, V"
    files = [word for name in "wULSV" for word in ("--out", f"{name}={name}.npy")]
    command("run", text, "--in", "A=A.npy", *files, "--mpi", launcher=["mpirun", "-n", "2"])
    for name, wanted in run(text, A=a).items():
        close(np.load(tmp_path / f"{name}.npy"), wanted, 1e-9)


def test_bounds_count_whole_elements(command):
    def bound(dtype, cache, text="C[i,j] = A[i,k] * B[k,j]"):
        report = json.loads(command("bound", text, "i,j,k=512", "--dtype", dtype, "--cache", cache, "--json"))
        return [nest["levels"][0]["lower_bound_bytes"] for nest in report["nests"]]

    assert bound("c64", "32KiB") == bound("f64", "32KiB")
    assert bound("c128", "64KiB") == pytest.approx([2 * x for x in bound("f64", "32KiB")], abs=2)
    text = "C[i,j] = A[i,k] * B[k,j]; G = vjp(C, A, U)"
    assert bound("c64", "32KiB", text) == bound("f64", "32KiB", text)


def test_emitted_code_takes_interleaved_arrays(tmp_path):
    rng = np.random.default_rng(10)
    a, b, c = random(rng, 9, 7), random(rng, 7, 5), np.empty((9, 5), complex)
    source = hbltile.emit("C[i,j] = A[i,k] * conj(B[k,j])", dict(i=9, j=5, k=7), dtype="c128")
    (tmp_path / "k.c").write_text(source)
    subprocess.run(["cc", "-O0", "-shared", "-fPIC", "k.c", "-o", "k.so", "-lm"], cwd=tmp_path, check=True)
    assert ctypes.CDLL(tmp_path / "k.so").kernel(*(ctypes.c_void_p(x.ctypes.data) for x in (c, a, b))) == 0
    close(c, a @ b.conj())


def cp_model(weights, factors):
    operands = [x for mode, factor in enumerate(factors) for x in (factor, [mode, 9])]
    return np.einsum(weights, [9], *operands, list(range(len(factors))))


def tucker_model(core, factors):
    for factor in factors:
        core = np.tensordot(core, factor, (0, 1))
    return core


@pytest.mark.parametrize(
    "shape, given",
    [((6, 7, 8), np.asfortranarray), ((4, 5, 3, 6), lambda x: x.astype("F")), ((9, 8), scipy.sparse.coo_array)],
)
def test_cp_recovers_a_low_rank_tensor(shape, given):
    x = cp_model(np.ones(2), [random(np.random.default_rng(n), n, 2) for n in shape])
    found, early = hbltile.cp(given(x), 2, sweeps=200, tol=1e-9), hbltile.cp(given(x), 1, sweeps=2)
    close(cp_model(found.weights, found.factors), x, 1e-5)
    error = np.linalg.norm(x - cp_model(early.weights, early.factors))
    assert early.fit == pytest.approx(1 - error / np.linalg.norm(x), 1e-5)
    assert hbltile.cp(given(x), 2, sweeps=1, init=found.factors).fit > 1 - 1e-5
    for refused in [dict(nonnegative=True), dict(mask=np.ones(shape, bool))]:
        with pytest.raises(hbltile.Error, match="complex numbers, but (nonnegative|a mask)"):
            hbltile.cp(given(x), 2, **refused)


@pytest.mark.parametrize("ranks, sparse", [((2, 3, 2), False), ((5, 2, 2), False), ((2, 3, 2), True)])
def test_tucker_recovers_a_low_rank_tensor(ranks, sparse):
    rng = np.random.default_rng(15)
    x = tucker_model(random(rng, *ranks), [random(rng, n, r) for n, r in zip((6, 7, 8), ranks)])
    given = scipy.sparse.coo_array(x) if sparse else x
    found, early = hbltile.tucker(given, ranks), hbltile.tucker(given, (1, 2, 1), sweeps=1)
    close(tucker_model(found.core, found.factors), x)
    for factor in found.factors:
        close(factor.conj().T @ factor, np.eye(factor.shape[1], dtype=complex))
    slices = found.core.reshape(ranks[0], -1)
    close(slices @ slices.conj().T, np.diag(np.linalg.svd(x.reshape(6, -1))[1][: ranks[0]] ** 2 + 0j))
    error = np.linalg.norm(x - tucker_model(early.core, early.factors))
    assert early.fit == pytest.approx(1 - error / np.linalg.norm(x))


def test_the_commands_decompose_complex_files(command, tmp_path):
    x = cp_model(np.ones(2), [random(np.random.default_rng(n), n, 2) for n in (5, 6)])
    np.save(tmp_path / "x.npy", np.asfortranarray(x))
    scipy.io.mmwrite(tmp_path / "x.mtx", scipy.sparse.coo_array(x))
    command("cp", "x.npy", "--rank", 2, "--out", "cp", "--page", "cp.html")
    command("tucker", "x.mtx", "--ranks", "2,2", "--init", "cp", "--out", "tucker", "--page", "tucker.html")
    for folder, last, model in [("cp", "weights", cp_model), ("tucker", "core", tucker_model)]:
        first, *factors = (np.load(tmp_path / folder / f"{name}.npy") for name in (last, "mode1", "mode2"))
        close(model(first, factors), x, 1e-9)
    np.save(tmp_path / "real.npy", x.real)
    assert "but real.npy is real" in command("cp", "real.npy", "--rank", 2, "--init", "cp", fails=True)
