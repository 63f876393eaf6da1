"""States in each released format still open, and go on as transformers does.

The files stand for what users have stored, so never change them, or the fixtures that they were saved with. For a new
format, run this file with the name of a new folder.
"""

import sys
from pathlib import Path

import numpy as np
import pytest
from c_api import C, Context, Model, batch
from conftest import FIXTURES
from tiny_models import errors

# Between them, every layout of rows and states: the fixture, the type of its rows, and the error that the type allows.
CASES = {
    "plain": ("models/llama", "q8_0", 0.1),
    "window": ("models/gemma3", "f16", 0.01),
    "scan": ("models/mamba", "f16", 0.01),
    "scan-in-heads": ("models/mamba2", "f16", 0.01),
    "delta": ("models/qwen35", "f16", 0.01),
    "latent": ("models/kimi-linear", "f32", 0.001),
    "source": ("encoders/t5", "f16", 0.01),
}
LEFT = [5, 3]  # how many of the fixture's tokens each saved sequence lacks
FORMATS = sorted((FIXTURES / "states").glob("*"))


def opened(case):
    folder, rows, _ = CASES[case]
    context = Context(Model(FIXTURES / folder / "model.gguf"), key_type=rows, value_type=rows)
    return context, np.load(FIXTURES / folder / "expected.npz")


def read_up_to(context, expected, left):
    if "encoder_ids" in expected:
        context.encode(batch(expected["encoder_ids"]))
    context.feed(expected["ids"][:-left])


def assert_goes_on(case, context, expected, sequence, left):
    assert context.tokens(sequence) == expected["ids"][:-left].tolist()
    logits = context.feed(expected["ids"][-left:], sequence)
    assert errors(logits, expected["output"][-left:]).max() < CASES[case][2]


def test_the_first_format_is_kept():
    assert FORMATS[0].name == "v1"


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("case", CASES)
def test_a_context_opens(folder, case):
    context, expected = opened(case)
    context.restore((folder / f"{case}.whole").read_bytes())
    for sequence, left in enumerate(LEFT):
        assert_goes_on(case, context, expected, sequence, left)


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("case", ["window", "delta"])
def test_a_partial_state_opens(folder, case):
    context, expected = opened(case)
    read_up_to(context, expected, 1)
    context.restore((folder / f"{case}.partial").read_bytes(), 0, C.STATE_PARTIAL)
    assert_goes_on(case, context, expected, 0, LEFT[0])


def record(folder):
    folder.mkdir(parents=True)
    for case in CASES:
        context, expected = opened(case)
        read_up_to(context, expected, LEFT[0])
        context.sequence_copy(0, 1, 0, -1)
        context.feed(expected["ids"][-LEFT[0] : -LEFT[1]], 1)
        (folder / f"{case}.whole").write_bytes(context.save())
        if case in ("window", "delta"):
            (folder / f"{case}.partial").write_bytes(context.save(0, C.STATE_PARTIAL))


if __name__ == "__main__":
    record(Path(sys.argv[1]))
