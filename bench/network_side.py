"""Times one case of the suite `networks`, with all its sides in turns, and prints their seconds as JSON.

Arguments: the folder for exported models, the threads, and the case's name."""

import json
import math
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

FOLDER, THREADS = Path(sys.argv[1]), int(sys.argv[2])
ROUNDS, TURN_SECONDS = 4, 0.1
REST_SECONDS = 0.25  # until the last side's threads have stopped spinning
TOLERANCE = 1e-3
BLOCK = """
m1[n,t] = X[n,t,d] / len(d); v1[n,t] = (X[n,t,d] - m1[n,t])^2 / len(d)
A[n,t,d] = (X[n,t,d] - m1[n,t]) / sqrt(v1[n,t] + 1e-5)
Q[n,h,t,e] = A[n,t,d] * Wq[d,h,e]; K[n,h,t,e] = A[n,t,d] * Wk[d,h,e]; V[n,h,t,e] = A[n,t,d] * Wv[d,h,e]
S[n,h,t,s] = Q[n,h,t,e] * K[n,h,s,e] / 8; top[n,h,t] = max(s: S[n,h,t,s]); detach top
P[n,h,t,s] = exp(S[n,h,t,s] - top[n,h,t]); z[n,h,t] = P[n,h,t,s]
O[n,t,h,e] = P[n,h,t,s] * V[n,h,s,e] / z[n,h,t]
R[n,t,d] = X[n,t,d] + sum(h,e: O[n,t,h,e] * Wo[h,e,d])
m2[n,t] = R[n,t,d] / len(d); v2[n,t] = (R[n,t,d] - m2[n,t])^2 / len(d)
B[n,t,d] = (R[n,t,d] - m2[n,t]) / sqrt(v2[n,t] + 1e-5)
U[n,t,f] = B[n,t,d] * Wf[d,f]; G[n,t,f] = 0.5 * U[n,t,f] * (1 + erf(U[n,t,f] * 0.7071067811865476))
Y[n,t,d] = R[n,t,d] + sum(f: G[n,t,f] * Wp[f,d])
output Y
"""
Sides = Mapping[str, Callable[[], Any]]


def in_turns(sides: Sides) -> dict[str, float]:
    answers = {name: np.asarray(side()) for name, side in sides.items()}
    for name, answer in answers.items():
        if not abs(answers["ours"] - answer).max() <= TOLERANCE * abs(answer).max():
            raise SystemExit(f"WRONG ANSWER: ours and {name}'s differ")

    best = dict.fromkeys(sides, math.inf)
    for _ in range(ROUNDS):
        for name, side in sides.items():
            time.sleep(REST_SECONDS)
            end = time.perf_counter() + TURN_SECONDS
            while (start := time.perf_counter()) < end:
                side()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def exported(name: str) -> Path:
    return FOLDER / f"{name}.onnx"


def export(name: str) -> dict[str, float]:
    """MiniLM is as published. The others are torchvision's, with random weights and the statistics of one batch."""
    import torch
    from huggingface_hub import hf_hub_download
    from torchvision import models

    FOLDER.mkdir(parents=True, exist_ok=True)
    path = FOLDER / f"{name}.part"
    if name == "minilm":
        shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    else:
        torch.manual_seed(0)
        model = models.VisionTransformer(224, 16, 12, 6, 384, 1536) if name == "vit" else models.get_model(name)
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1
            if isinstance(layer, torch.nn.Linear) and not layer.weight.any():
                torch.nn.init.normal_(layer.weight)
        x = torch.randn(2, 3, 224, 224)
        with warnings.catch_warnings(action="ignore"):
            model(x)
            torch.onnx.export(model.eval(), (x,), path, input_names=["x"], dynamic_axes=dict(x={0: "n"}), dynamo=False)
    path.replace(exported(name))
    return {}


def inputs_of(name: str, batch: int, tokens: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    if name != "minilm":
        return dict(x=rng.standard_normal((batch, 3, 224, 224), np.float32))
    ids = rng.integers(1000, 30000, (batch, tokens))
    return dict(input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=np.zeros_like(ids))


def ours(path: Path, **options: Any) -> Callable[[Mapping[str, Any]], Any]:
    import hbltile.onnx

    model = hbltile.onnx.load(path, threads=THREADS, **options)
    return lambda inputs: model(**inputs)[model.outputs[0]]


def whole_model(kind: str, name: str, batch: str, tokens: str = "t0") -> dict[str, float]:
    import onnxruntime
    import openvino

    path, inputs = exported(name), inputs_of(name, int(batch[1:]), int(tokens[1:]))
    model, settings = ours(path, winograd=kind == "winograd"), onnxruntime.SessionOptions()
    settings.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, settings)

    graph = openvino.Core().read_model(path)
    graph.reshape({key: x.shape for key, x in inputs.items()})
    hints = dict(PERFORMANCE_HINT="LATENCY", INFERENCE_PRECISION_HINT="f32", INFERENCE_NUM_THREADS=THREADS)
    hints["ENABLE_HYPER_THREADING"] = True  # or it would leave one of two virtual CPUs idle
    request = openvino.Core().compile_model(graph, "CPU", hints).create_infer_request()
    return in_turns(
        dict(
            ours=lambda: model(inputs),
            onnxruntime=lambda: session.run(None, inputs)[0],
            openvino=lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0],
        )
    )


def first_call(name: str) -> dict[str, float]:
    """From the model's path to its first answer, without the imports."""
    import hbltile.onnx  # noqa: F401

    path, inputs = exported(name), inputs_of(name, 1, 128)
    start = time.perf_counter()
    ours(path)(inputs)
    return dict(ours=time.perf_counter() - start)


def start(state: str, name: str) -> dict[str, float]:
    """The first process fills an empty cache. Of the three that follow it, the median counts."""
    words = [sys.executable, *sys.argv[:3], f"first-call/{name}"]
    with tempfile.TemporaryDirectory() as cache:
        environment, count = os.environ | {"HBLTILE_CACHE": cache}, 4 if state == "cached" else 1
        times = [json.loads(subprocess.check_output(words, env=environment))["ours"] for _ in range(count)]
    return dict(ours=float(np.median(times[-3:])))


def new_length(name: str) -> dict[str, float]:
    """What the first call on a length takes beyond the best of the next five; the median of five lengths."""
    model, extras = ours(exported(name)), []
    for tokens in (128, 23, 57, 90, 11, 40):
        first, *later = timeit.repeat(partial(model, inputs_of(name, 1, tokens)), number=1, repeat=6)
        extras.append(first - min(later))
    return dict(ours=float(np.median(extras[1:])))


def decode() -> dict[str, float]:
    """Of 32 tokens. Both sides have the weights rounded to bf16, and the peer computes in whichever type is faster."""
    import torch
    from transformers import AutoModelForCausalLM

    torch.set_num_threads(THREADS)
    narrow = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").bfloat16().eval()
    wide = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").bfloat16().float().eval()
    decoder = runpy.run_path(str(Path(__file__).parents[1] / "examples/generate.py"))["Decoder"](wide, 33, "bf16")

    def theirs(model: Any) -> Any:
        with torch.inference_mode():
            return model.generate(torch.tensor([[464]]), min_new_tokens=32, max_new_tokens=32, do_sample=False)[0]

    times = in_turns({"ours": lambda: decoder.generate([464], 32), "transformers": lambda: theirs(wide)})
    return times | {"transformers:bf16": min(timeit.repeat(lambda: theirs(narrow), number=1, repeat=2))}


def train() -> dict[str, float]:
    """A block of width 384 with 6 heads, on 8 texts of 128 tokens: forward, and backward to its input and weights."""
    import torch
    from torch.nn import functional

    import hbltile.torch

    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    shapes = dict.fromkeys(("Wq", "Wk", "Wv"), (384, 6, 64)) | dict(Wo=(6, 64, 384), Wf=(384, 1536), Wp=(1536, 384))
    leaves = {name: (0.04 * torch.randn(shape)).requires_grad_() for name, shape in shapes.items()}
    leaves["X"], seed = torch.randn(8, 128, 384, requires_grad=True), torch.randn(8, 128, 384)

    def block(**given: Any) -> dict[str, Any]:
        a = functional.layer_norm(given["X"], (384,))
        q, k, v = ((a @ given[name].flatten(1)).unflatten(2, (6, 64)).transpose(1, 2) for name in ("Wq", "Wk", "Wv"))
        mixed = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        r = given["X"] + mixed @ given["Wo"].flatten(0, 1)
        return dict(Y=r + functional.gelu(functional.layer_norm(r, (384,)) @ given["Wf"]) @ given["Wp"])

    def step(function: Any) -> Callable[[], Any]:
        return lambda: torch.autograd.grad(function(**leaves)["Y"], list(leaves.values()), seed)[0]

    functions = {"ours": hbltile.torch.function(BLOCK), "torch.compile": torch.compile(block), "pytorch": block}
    return in_turns({name: step(function) for name, function in functions.items()})


def measure(kind: str, *rest: str) -> dict[str, float]:
    others: dict[str, Any] = {"first-call": first_call, "start": start, "new-length": new_length}
    others |= {"export": export, "decode": decode, "train": train}
    return dict(others[kind](*rest)) if kind in others else whole_model(kind, *rest)


if __name__ == "__main__":
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    print(json.dumps(measure(*sys.argv[3].split("/"))))
