"""These run where PyTorch is installed."""

import numpy as np
import pytest
import scipy.sparse

import hbltile

torch = pytest.importorskip("torch")
from hbltile.torch import function  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::UserWarning:torch")


def tensors(*shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def test_two_orders_of_derivatives_of_several_outputs():
    layer = function(hbltile.compile("d_y[i] = tanh(sum(j: W[i,j]*x[j])); loss = rate * d_y[i]^2; output d_y, loss"))

    def run(w, x):
        return tuple(layer(W=w.T, x=x, rate=0.5).values())

    assert torch.autograd.gradcheck(run, tensors((4, 3), (4,)))
    assert torch.autograd.gradgradcheck(run, tensors((4, 3), (4,)))


def test_an_einsum_string_with_one_gradient_in_float32():
    a, b = torch.ones(2, 3, requires_grad=True), torch.arange(12.0).reshape(3, 4)
    function("# a product\nik,kj->ij;")(A=a, B=b)["Out"].sum().backward()
    torch.testing.assert_close(a.grad, b.sum(1).expand(2, 3))


def test_an_input_that_is_overwritten_is_refused_only_if_it_needs_a_gradient():
    square, (x,) = function("x[i] = x[i]^2"), tensors((3,))
    with pytest.raises(hbltile.Error, match="writes it"):
        square(x=x)
    torch.testing.assert_close(square(x=x.detach())["x"], x.detach() ** 2)


def test_a_gradient_passes_through_blocks_and_solvers():
    relax = function("y = solve(H, b); repeat 3 { y[i] = sin(y[i]) }; output y")
    assert torch.autograd.gradcheck(lambda h, b: relax(H=h, b=b)["y"], tensors((3, 3), (3,)))


def test_inputs_that_change_before_the_backward_pass_count_as_they_were():
    x, listed, a, (w,) = np.ones(2), [1.0, 1.0], scipy.sparse.csr_array(np.eye(2)), tensors((2,))
    y = function("y = x[i] * l[i] * A[i,j] * w[j]")(x=x, l=listed, A=a, w=w)["y"]
    x[:], listed[0], a.data[:] = 7, 7.0, 7
    y.backward()
    assert w.grad.tolist() == [1, 1]


def test_masks_labels_and_numbers_leave_a_layer_in_float32():
    w = torch.ones(2, requires_grad=True)
    layer = function("y = (t - t0) * w[i] * mask[i] * k[i]", fast_math=True)
    y = layer(w=w, mask=torch.tensor([True, False]), k=torch.tensor([2, 3]), t=1700000030.0, t0=1700000000.0)["y"]
    y.backward()
    assert y.dtype == torch.float32 and y == 60 and w.grad.tolist() == [60, 0]


def test_complex_gradients_are_pytorchs():
    layer = function("y[i] = tanh(sum(j: A[i,j] * x[j]) * r[i] / 3); n = abs(y[i]); output y, n")
    torch.manual_seed(0)
    kinds = [((3, 2), torch.cdouble), (2, torch.cdouble), (3, torch.double)]
    inputs = [torch.randn(shape, dtype=dtype, requires_grad=True) for shape, dtype in kinds]
    assert torch.autograd.gradcheck(lambda a, x, r: tuple(layer(A=a, x=x.conj(), r=r).values()), inputs)


LAYER = "h[n,i] = tanh(sum(j: x[n,j] * W[i,j])); y[n] = rate * h[n,i]^2"


def plain_layer(x, w):
    return 0.5 * (torch.tanh(x @ w.T) ** 2).sum(1)


def our_layer():
    layer = function(LAYER)
    return lambda x, w: layer(x=x, W=w, rate=0.5)["y"]


def test_the_backward_pass_reads_a_saved_product():
    x, w = tensors((3, 20), (4, 20))
    y = our_layer()(x, w)
    assert (3, 4) in [saved.shape for saved in y.grad_fn.saved_tensors]
    torch.testing.assert_close(*(torch.autograd.grad(z.sum(), (x, w)) for z in (y, plain_layer(x, w))))


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: torch.func.jacrev(f, (0, 1)),
        lambda f: torch.func.jacfwd(f, (0, 1)),
        lambda f: torch.func.hessian(lambda x, w: f(x, w).sum()),
        lambda f: torch.func.vmap(torch.func.grad(lambda x, w: f(x[None], w).sum(), 1), (0, None)),
    ],
)
def test_functional_transforms(transform):
    x, w = tensors((2, 16), (3, 16))
    torch.testing.assert_close(transform(our_layer())(x, w), transform(plain_layer)(x, w))


def test_a_whole_graph_is_compiled_with_its_backward_pass():
    compiled = torch.compile(our_layer(), backend="aot_eager", fullgraph=True)
    for rows in (3, 5):
        x, w = tensors((rows, 20), (4, 20))
        got, wanted = ((y, torch.autograd.grad(y.sum(), (x, w))) for y in (compiled(x, w), plain_layer(x, w)))
        torch.testing.assert_close(got, wanted)


def test_an_exported_program_is_saved_and_loaded(tmp_path):
    class Module(torch.nn.Module):
        def forward(self, x, w):
            return layer(x, w)

    layer, (x, w) = our_layer(), tensors((3, 20), (4, 20))
    torch.export.save(torch.export.export(Module(), (x, w)), tmp_path / "layer.pt2")
    y = torch.export.load(tmp_path / "layer.pt2").module()(x, w)
    torch.testing.assert_close(*(torch.autograd.grad(z.sum(), w) for z in (y, plain_layer(x, w))))


@pytest.mark.parametrize(
    "text, shapes, axes, is_one_run",
    [
        ("y[i] = tanh(sum(j: a[i,j] * b[j])); z = a[i,j]^2; output y, z", [(4, 5), (5, 3)], (None, 1), True),
        ("m = max(i: a[i]); detach m; y[i] = exp(a[i] - m) * b", [(3, 6), (3,)], (0, 0), True),
        ("y[i] = b[i]; for t { y[i] = sin(y[i] + a[t,i]) }; output y", [(3, 5, 2), (2,)], (0, None), True),
        ("at = argmax(i: a[i]); y[i] = b[at,i] * value(i) where i <= at", [(3, 4), (4, 4)], (0, None), True),
        ("y = solve(a, b)", [(4, 4), (3, 4)], (None, 0), False),
    ],
)
def test_vmap_is_a_loop_over_the_batch(text, shapes, axes, is_one_run, monkeypatch):
    layer, inputs, runs = function(text, compile="never"), tensors(*shapes), []

    def run(a, b):
        return layer(a=a, b=b)["y"]

    def slope(a, b):
        return torch.func.grad(lambda b: run(a, b).square().sum())(b)

    members = [[x if axis is None else x.select(axis, k) for x, axis in zip(inputs, axes)] for k in range(3)]
    for f in (run, slope):
        both = torch.func.vmap(f, axes)(*inputs), torch.stack([f(*member) for member in members])
        torch.testing.assert_close(*((y, torch.autograd.grad(y.square().sum(), inputs[1])) for y in both))

    execute = hbltile.torch._execute
    monkeypatch.setattr(hbltile.torch, "_execute", lambda *given: runs.append(1) or execute(*given))
    torch.func.vmap(run, axes)(*inputs)
    assert len(runs) == (1 if is_one_run else 3)


def test_a_trace_on_real_tensors_records_the_call():
    x, w, along = (x.detach() for x in tensors((2, 16), (3, 16), (2, 16)))
    ours, plain = (torch.func.linearize(lambda x, f=f: f(x, w), x)[1](along) for f in (our_layer(), plain_layer))
    torch.testing.assert_close(ours, plain)


def test_one_graph_serves_all_sizes():
    layer, graphs = function("z[i+j] = x[i,k] * w[j,k]", compile="never"), []

    def run(x, w):
        return layer(x=x, w=w)["z"].flip(0)

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(run, backend=backend, fullgraph=True, dynamic=True)
    for rows in (2, 7, 11):
        inputs = tensors((rows, 5), (rows + 1, 5))
        both = compiled(*inputs), run(*inputs)
        torch.testing.assert_close(*((y, torch.autograd.grad(y.square().sum(), inputs)) for y in both))
    assert len(graphs) == 1


def test_a_transform_inside_a_compiled_function():
    (x, w), layer = tensors((2, 16), (3, 16)), our_layer()
    ours, plain = (torch.func.grad(lambda x, f=f: f(x, w).sum()) for f in (layer, plain_layer))
    torch.testing.assert_close(torch.compile(ours, backend="aot_eager", fullgraph=True)(x), plain(x))
