import json
import os
import platform

import numpy as np
import pytest

import nertagger
from nertagger.kernels import int8
from tests.support import SAMPLE, python, read


def exact_product(rows, inner, columns, bits):
    """Both sides hold the largest code in every row or column, so that nothing is rounded."""
    coding = int8.Coding.of(bits)
    most = coding.max_code
    random = np.random.default_rng(0)
    left, right = (
        random.choice([-most, -40, 0, 1, most], size) for size in ((rows, inner), (inner, columns))
    )
    left[:, 0], right[0] = most, -most
    left[-1], right[:, -1] = most, most  # The sum that is likeliest to overflow.
    codes = int8.encode(left.astype(np.float32), coding)
    weight = int8.quantise(right.astype(np.float32), coding)
    return int8.product(*codes, weight, np.zeros(columns, np.float32)), left @ right


@pytest.mark.parametrize("bits", [7, 8])
@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 7, 3), (50, 128, 65), (104, 301, 130)])
def test_a_product_of_whole_numbers_is_exact(shape, bits):
    assert np.array_equal(*exact_product(*shape, bits))


def test_int16_results_are_rounded_and_clipped():
    coding = int8.Coding.of(8)
    codes = int8.encode(np.array([[1.0], [0.0]], np.float32), coding)
    weight = int8.quantise(np.array([[2.6, -2.6, 1e6, -1e6]], np.float32), coding)
    result = int8.product(*codes, weight, np.zeros(4, np.float32), np.empty((2, 4), np.int16))
    assert result.tolist() == [[3, -3, 32767, -32767], [0] * 4]


PROGRAM = """
import json, sys, numpy as np, nertagger
from nertagger.kernels import int8
random = np.random.default_rng(0)
left, right = random.integers(-63, 64, (50, 301)), random.integers(-63, 64, (301, 70))
left[:, 0] = right[0] = 63
coding = int8.Coding.of(7)
codes, weight = int8.encode(left.astype("f"), coding), int8.quantise(right.astype("f"), coding)
assert not coding.in_bytes
assert (int8.product(*codes, weight, np.zeros(70, "f")) == left @ right).all()
found = nertagger.load(sys.argv[1], "cpu", precision="int8").predict(json.load(sys.stdin))
print(json.dumps([[[e.start, e.end, e.label] for e in entities] for entities in found]))
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
def test_a_processor_without_avx2_gives_the_same_integers_and_tags(english):
    texts = [sentence.tokens for sentence in read(SAMPLE / "en/test.conll").examples]
    target = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": ""}
    done = python("-c", PROGRAM, english, input=json.dumps(texts), env=target, check=True)
    found = nertagger.load(english, "cpu", precision="int8").predict(texts)
    assert json.loads(done.stdout) == [[[e.start, e.end, e.label] for e in row] for row in found]
    assert any(found)
