"""The fused operators that ONNX Runtime's optimiser writes into encoders, taken apart again."""

from .._errors import Error
from .indexing import counted
from .node import Node, apply, rule
from .quantised import RUNTIME
from .reductions import mean
from .tensor import Tensor, number
from .writer import Writer


def _sum(w: Writer, *terms: Tensor | None) -> Tensor:
    return apply(w, "Sum", [x for x in terms if x])[0]


@rule(*(RUNTIME + kind for kind in ("Gelu", "BiasGelu", "FastGelu")))
def gelu(w: Writer, node: Node) -> list[Tensor]:
    return apply(w, "Gelu", [_sum(w, *node.inputs)], approximate="tanh" if "Fast" in node.op_type else "none")


@rule(f"{RUNTIME}QuickGelu")
def quick_gelu(w: Writer, node: Node) -> Tensor:
    return w.map(f"{{0}} * sigmoid({number(node.get('alpha', 1.702))} * {{0}})", node[0])


@rule(f"{RUNTIME}FusedMatMul")
def scaled_product(w: Writer, node: Node) -> list[Tensor]:
    if node.get("transBatchA") or node.get("transBatchB"):
        raise Error("it moves its batch axes")
    return apply(w, "Gemm", node.all, **node.attributes)


@rule(f"{RUNTIME}SkipLayerNormalization")
def skip_norm(w: Writer, node: Node) -> list[Tensor]:
    x = _sum(w, node[0], node[1], node.optional(4))
    return [*apply(w, "LayerNormalization", [x, node[2], node.optional(3)], epsilon=node.get("epsilon", 1e-12)), x]


@rule("SimplifiedLayerNormalization")
def root_mean_square_norm(w: Writer, node: Node) -> Tensor:
    x, then = node[0], f"1 / sqrt({{}} + {number(node.get('epsilon', 1e-5))})"
    inverse = mean(w, "{0}^2", x, over=range(x.axis(node.get("axis", -1)), x.rank), then=then)
    return w.map("{0} * {1} * {2}", x, inverse, node[1])


@rule(f"{RUNTIME}EmbedLayerNormalization")
def embedding_norm(w: Writer, node: Node) -> list[Tensor]:
    """Of words, their places and their segments. It also gives the texts' lengths."""
    words, mask = node[0], node.optional(7) or w.map("1", node[0])
    picks = [
        (2, words),
        (3, node.optional(8) or w.reshaped(counted(w, words, 1), [words.shape[1]])),
        (4, node.optional(1)),
    ]
    x = _sum(w, *(apply(w, "Gather", [node[table], places])[0] for table, places in picks if places))
    y = apply(w, "LayerNormalization", [x, node[5], node[6]], epsilon=node.get("epsilon", 1e-12))[0]
    return [y, w.reshaped(w.reduce("({0} == 1)", mask, over=[1]), words.shape[:1]), x]


@rule(f"{RUNTIME}Attention")
def attention(w: Writer, node: Node) -> Tensor:
    """Its mask has the texts' lengths, or a 0 for each token that is left out."""
    (batch, length, _), heads, mask = node[0].shape, node.get("num_heads"), node.optional(3)
    if (
        node.optional(4)
        or node.get("do_rotary")
        or node.get("unidirectional")
        or len(set(node.get("qkv_hidden_sizes", []))) > 1
    ):
        raise Error("hbltile has it only as encoders do: without a past, rotation or causal mask, and of one width")
    if mask and mask.shape not in ((batch,), (batch, length)):
        raise Error(f"its mask has the shape {mask.shape}")
    width = node[1].shape[1] // (3 * heads)
    projected = _sum(w, *apply(w, "MatMul", [node[0], node[1]]), node.optional(2))
    q, k, v = (w.reshaped(projected, [batch, length, 3, heads, width]).picked(2, part) for part in range(3))

    scale = number(node.get("scale") or int(width) ** -0.5)
    scores = w.compute("{0} * {1}", [(q, "nthe"), (k, "nshe")], "nhts", then=f"{scale} * {{}}")
    if mask:
        seen = w.reshaped(mask, [batch, 1, 1, mask.size // batch])
        seen = w.map("({0} < {1})", counted(w, scores, 3), seen) if mask.rank == 1 else seen
        scores = w.map(f"{{0}} + {number(node.get('mask_filter_value', -1e4))} * ({{1}} <= 0)", scores, seen)
    (chances,) = apply(w, "Softmax", [_sum(w, scores, node.optional(5))])
    return w.reshaped(w.compute("{0} * {1}", [(chances, "nhts"), (v, "nshe")], "nthe"), [batch, length, heads * width])
