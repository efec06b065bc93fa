"""The `onnx` package's own node tests. HBLTILE_ALL_ONNX_NODES=1 runs them all, and `pytest -s` then prints the count."""

import importlib
import os
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node as cases

import hbltile
import hbltile.onnx

# The modules that make them. Every case of these must pass.
QUICK = """batch_normalization clip concat convinteger cumsum dynamicquantizelinear gatherelements gathernd gemm groupnormalization gru
instance_normalization lrn lstm matmulinteger onehot pad qlinearconv reduce_log_sum_exp reshape rnn rotaryembedding scatternd slice
softmax split trilu col2im gridsample reversesequence stft tensorscatter topk""".split()
# One divides by cells that lie beyond the padding, as no other case does. Others expect more digits than their own nodes
# give. ONNX Runtime has our answers to both kinds. The inverse DFTs expect the rounding errors of an FFT where 0 is right.
DISPUTED = re.compile(
    r".*dilations_large_count_include_pad_is_1_ceil_mode_is_True|test_logsoftmax_small.*_expanded(_ver18)?"
    r"|test_dft_inverse(_opset19)?"
)


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def check(case):
    model, graph = hbltile.onnx.load(case.model, compile="never"), case.model.graph
    for inputs, outputs in case.data_sets:
        got = model(**{value.name: as_array(x) for value, x in zip(graph.input, inputs)})
        for value, wanted in zip(graph.output, outputs):
            ours, wanted = got[value.name], np.asarray(as_array(wanted))
            assert (ours.dtype, ours.shape) == (wanted.dtype, wanted.shape), case.name
            if wanted.dtype.kind in "biu":
                np.testing.assert_array_equal(ours, wanted, case.name)
            else:  # a sum of halves is rounded once here, and at each step there
                rtol = max(case.rtol, {"float16": 2**-8, "bfloat16": 2**-6}.get(wanted.dtype.name, 0))
                np.testing.assert_allclose(ours.astype(float), wanted.astype(float), rtol, case.atol, err_msg=case.name)


@pytest.mark.parametrize("module", QUICK)
def test_quick_cases(module):
    before = len(cases._NodeTestCases)
    with warnings.catch_warnings(action="ignore"):
        importlib.import_module(f"{cases.__name__}.{module}")
    own = [case for case in cases._NodeTestCases[before:] if not re.search("_expanded|scatternd_mean", case.name)]
    assert own
    for case in own:
        check(case)


@pytest.mark.skipif(not os.environ.get("HBLTILE_ALL_ONNX_NODES"), reason="it takes a minute")
def test_each_case_passes_or_is_refused():
    with warnings.catch_warnings(action="ignore"):
        every, refused = cases.collect_testcases(None), 0
    for case in every:
        if DISPUTED.fullmatch(case.name):
            refused += 1
            continue
        try:
            check(case)
        except hbltile.Error:
            refused += 1
    print(f"{len(every) - refused} of {len(every)} pass")
