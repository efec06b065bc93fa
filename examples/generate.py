"""Continues a text with distilgpt2, a token at a time, and compares that with PyTorch.

    pip install hbltile torch transformers
    python examples/generate.py "The cost of moving data"
"""

import argparse
from typing import Any

import numpy as np

import hbltile

# One layer, for the token at the place `at`. K and V are its cache of keys and values.
LAYER = """
array Wa{0}[d,g,h,e] {1}; array Wo{0}[h,e,d] {1}; array Wf{0}[d,f] {1}; array Wp{0}[f,d] {1}
mean = x[d] / len(d); variance = (x[d] - mean)^2 / len(d)
a[d] = (x[d] - mean) / sqrt(variance + epsilon) * ga{0}[d] + ba{0}[d]
qkv[g,h,e] = sum(d: a[d] * Wa{0}[d,g,h,e]) + ca{0}[g,h,e]

K{0}[h,at,e] = qkv[1,h,e]; V{0}[h,at,e] = qkv[2,h,e]
S[h,n] = qkv[0,h,e] * K{0}[h,n,e] / sqrt(len(e)) where n <= at
m[h] = -inf; m[h] max= S[h,n] where n <= at
P[h,n] = exp(S[h,n] - m[h]) where n <= at
z[h] = P[h,n] where n <= at
o[h,e] = P[h,n] * V{0}[h,n,e] / z[h] where n <= at
x[d] = x[d] + sum(h,e: o[h,e] * Wo{0}[h,e,d]) + co{0}[d]

mean = x[d] / len(d); variance = (x[d] - mean)^2 / len(d)
a[d] = (x[d] - mean) / sqrt(variance + epsilon) * gf{0}[d] + bf{0}[d]
u[f] = sum(d: a[d] * Wf{0}[d,f]) + cf{0}[f]
u[f] = 0.5 * u[f] * (1 + tanh(0.7978845608028654 * (u[f] + 0.044715 * u[f]^3)))
x[d] = x[d] + sum(f: u[f] * Wp{0}[f,d]) + cp{0}[d]
"""
MODEL = """
array at i64; array token i64; array E[v,d] {weights}
x[d] = E[token,d] + Places[at,d]
{layers}
mean = x[d] / len(d); variance = (x[d] - mean)^2 / len(d)
a[d] = (x[d] - mean) / sqrt(variance + epsilon) * gain[d] + bias[d]
logits[v] = a[d] * E[v,d]
output logits, {caches}
"""
NAMES = dict(a="attn.c_attn", o="attn.c_proj", f="mlp.c_fc", p="mlp.c_proj")


class Decoder:
    def __init__(self, model: Any, length: int, weights: str) -> None:
        """`length` is the most tokens that a text will have, and `weights` the type of the matrices."""
        c, state = model.config, {name: x.float().numpy() for name, x in model.transformer.state_dict().items()}
        h, e, self.layers = c.n_head, c.n_embd // c.n_head, range(c.n_layer)
        constants = dict(E=state["wte.weight"], Places=state["wpe.weight"])
        constants |= dict(gain=state["ln_f.weight"], bias=state["ln_f.bias"])
        for n in self.layers:
            for ours, theirs in NAMES.items():
                constants[f"W{ours}{n}"], constants[f"c{ours}{n}"] = (
                    state[f"h.{n}.{theirs}.{part}"] for part in ("weight", "bias")
                )
            for ours, theirs in (("a", "ln_1"), ("f", "ln_2")):
                constants[f"g{ours}{n}"], constants[f"b{ours}{n}"] = (
                    state[f"h.{n}.{theirs}.{part}"] for part in ("weight", "bias")
                )
            for name, shape in dict(Wa=(-1, 3, h, e), ca=(3, h, e), Wo=(h, e, -1)).items():
                constants[f"{name}{n}"] = constants[f"{name}{n}"].reshape(shape)

        self.cache = {f"{kind}{n}": np.zeros((h, length, e), np.float32) for kind in "KV" for n in self.layers}
        layers = "".join(LAYER.format(n, weights) for n in self.layers)
        text = MODEL.format(weights=weights, layers=layers, caches=", ".join(self.cache))
        sizes = dict(d=c.n_embd, g=3, h=h, e=e, f=4 * c.n_embd, v=c.vocab_size, n=length, epsilon=c.layer_norm_epsilon)
        self.step = hbltile.compile(text, sizes, dtype="f32").bind(**constants)

    def generate(self, prompt: list[int], count: int) -> list[int]:
        """The prompt and so many more tokens, each the likeliest."""
        tokens = list(prompt)
        for at in range(len(prompt) + count - 1):
            made = self.step.update(self.cache, token=tokens[at], at=at)
            if at + 1 == len(tokens):
                tokens.append(int(made["logits"].argmax()))
        return tokens


def main() -> None:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=30)
    parser.add_argument("--weights", choices=("f32", "bf16"), default="f32")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    arguments = parser.parse_args()

    model = AutoModelForCausalLM.from_pretrained(arguments.model).eval()
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    prompt, count = tokenizer.encode(arguments.prompt) or [tokenizer.bos_token_id], arguments.tokens
    ours = Decoder(model, len(prompt) + count, arguments.weights).generate(prompt, count)
    print(tokenizer.decode(ours))

    with torch.no_grad():
        theirs = model(torch.tensor([ours[:-1]])).logits[0, len(prompt) - 1 :].argmax(1).tolist()
    print(f"PyTorch would choose {sum(a == b for a, b in zip(ours[len(prompt) :], theirs))} of these {count} tokens too")


if __name__ == "__main__":
    main()
