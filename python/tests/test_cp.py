import itertools

import numpy as np
import pytest
import scipy.sparse

import hbltile

RNG = np.random.default_rng(0)
TENSOR = RNG.random((6, 7, 8)) * (RNG.random((6, 7, 8)) < 0.5)
START = [RNG.random((extent, 3)) for extent in TENSOR.shape]


def plain_als(tensor, factors, sweeps):
    factors = list(factors)
    for mode in list(range(3)) * sweeps:
        first, second = factors[:mode] + factors[mode + 1 :]
        product = np.einsum("ijk,jr,kr->ir", np.moveaxis(tensor, mode, 0), first, second)
        factors[mode] = product @ np.linalg.inv(first.T @ first * (second.T @ second))
    return np.einsum("ir,jr,kr", *factors)


def saved(tensor, folder):
    np.save(folder / "x.npy", tensor)
    return folder / "x.npy"


@pytest.mark.parametrize(
    "form",
    [
        lambda x, _: x,
        lambda x, _: np.asfortranarray(x, np.float32),
        lambda x, _: np.repeat(x.astype(">f8"), 2, 1)[:, ::2],
        lambda x, _: scipy.sparse.coo_array(x),
        saved,
    ],
)
def test_each_form_gives_plain_alternating_least_squares(form, tmp_path):
    result = hbltile.cp(form(TENSOR, tmp_path), 3, init=START, sweeps=4, tol=0)
    model = np.einsum("r,ir,jr,kr", result.weights, *result.factors)
    np.testing.assert_allclose(model, plain_als(TENSOR, START, 4), atol=1e-4)
    assert result.fit == pytest.approx(1 - np.linalg.norm(TENSOR - model) / np.linalg.norm(TENSOR), abs=1e-4)
    assert (result.sweeps, result.fits[3]) == (4, result.fit)


@pytest.mark.parametrize("memory", [0, "1MiB"])
def test_every_order_of_axes_is_read_in_place(memory):
    base = np.random.default_rng(0).random((3, 4, 1, 5, 2))
    for axes in list(itertools.permutations(range(5)))[::7]:
        tensor = base.transpose(axes)
        ours, plain = (hbltile.cp(x, 2, sweeps=2, memory=memory) for x in (tensor, tensor.copy()))
        assert ours.fit == pytest.approx(plain.fit, abs=1e-10)
    assert "X[m1,m0,m2]" in hbltile.cp(TENSOR.transpose(1, 0, 2), 2, explain=True).steps[0].statement


def test_the_default_start_finds_every_component():
    """Plain sweeps from a random start miss some on most of these tensors."""
    for seed in range(5):
        rng = np.random.default_rng(seed)
        tensor = np.einsum("ir,jr,kr,lr", *(rng.standard_normal((extent, 5)) for extent in (11, 10, 9, 8)))
        assert hbltile.cp(tensor, 5).fit > 0.999


def test_narrow_integers_give_the_result_of_doubles():
    counts = (TENSOR * 30000).astype(np.int16).transpose(1, 0, 2)
    assert hbltile.cp(counts, 3).fit == pytest.approx(hbltile.cp(counts.astype(float), 3).fit, abs=1e-10)


def test_progress_can_stop_or_raise():
    assert hbltile.cp(TENSOR, 2, tol=0, progress=lambda sweep, fit: sweep == 3).sweeps == 3
    with pytest.raises(ZeroDivisionError):
        hbltile.cp(TENSOR, 2, progress=lambda sweep, fit: 1 // 0)


def test_an_interrupt_ends_the_sweeps_and_saves_nothing(script, tmp_path):
    text = """
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def progress(sweep, fit):
            if sweep == 1:
                os.kill(os.getpid(), signal.SIGINT)
        try:
            hbltile.cp(np.random.rand(4, 4, 4), 2, sweeps=10**9, tol=0, out="factors", progress=progress)
        except KeyboardInterrupt:
            for thread in set(threading.enumerate()) - {threading.current_thread()}:
                thread.join()
            print("stopped")
    """
    assert script(text) == "stopped" and not list(tmp_path.rglob("*.npy"))


@pytest.mark.parametrize(
    "tensor, keywords, words",
    [
        (TENSOR, dict(rank=0), "rank"),
        (TENSOR, dict(rank=2, init=START), r"init\[0\] has the shape \(6, 3\), but needs \(6, 2\)"),
        (TENSOR, dict(rank=3, init=START[:2]), "2 factors"),
        (TENSOR * np.nan, dict(rank=3), "NaN"),
        (TENSOR * 1j, dict(rank=3, loss="poisson"), "is for real ones"),
        (np.ones((0, 2, 2)), dict(rank=1), "mode"),
        (1.0, dict(rank=1), "mode"),
        ("absent.tns", dict(rank=1), "absent.tns"),
    ],
)
def test_mistakes(tensor, keywords, words):
    with pytest.raises(hbltile.Error, match=words):
        hbltile.cp(tensor, **keywords)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
@pytest.mark.parametrize("options", [{}, {"tol": 0, "sweeps": 3}, {"tol": 1e-13}])
def test_a_fit_near_one_keeps_its_digits(axes, options):
    rng = np.random.default_rng(1)
    factors = [rng.normal(size=(extent, 3)) for extent in (7, 9, 11)]
    tensor = np.einsum("ir,jr,kr->ijk", *factors) + 1e-10 * rng.normal(size=(7, 9, 11))
    tensor = tensor.copy().transpose(axes)
    result = hbltile.cp(tensor, 3, init=[factors[axis] for axis in axes], **options)
    model = np.einsum("r,ir,jr,kr->ijk", result.weights, *result.factors)
    assert 1 - result.fit == pytest.approx(np.linalg.norm(tensor - model) / np.linalg.norm(tensor), rel=1e-3, abs=0)
