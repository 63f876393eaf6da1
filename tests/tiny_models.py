"""The tiny models of tests/fixtures/models, which tools/fixtures makes, and ways to run and change them."""

import json
import shutil

import numpy as np
from conftest import FIXTURES

MODELS = FIXTURES / "models"
DRAFTS = FIXTURES / "drafts"
ADAPTERS = FIXTURES / "adapters"
NAMES = sorted(path.parent.name for path in MODELS.glob("*/expected.npz"))
VARIANTS = {
    f"{path.parent.name}:{name}": variant
    for path in sorted(MODELS.glob("*/variants.json"))
    for name, variant in json.loads(path.read_text()).items()
}
F32_CACHE = ["-ctk", "f32", "-ctv", "f32"]
COLUMN_STEP = 12  # most fixtures keep only these of a row's logits

# Errors are in standard deviations of the logits. Sums of a few hundred floats in another order move them by about
# 1e-6, and the smallest effect that a fixture is there to show by over 1e-2.
EXACT = 2e-4


def logits(khipu, model, ids, *flags, **options):
    out = khipu.cache.with_name("logits.npy")
    khipu("logits", "-m", model, "--ids", ",".join(map(str, ids)), "-o", out, "-t", 1, *flags, **options)
    return np.load(out)


def errors(output, expected):
    return np.abs(output[:, :: 1 if output.shape == expected.shape else COLUMN_STEP] - expected) / expected.std()


def errors_of(khipu, case, model, *flags):
    """`case` is a fixture's name, or NAME:VARIANT."""
    name, _, variant = case.partition(":")
    expected = np.load(MODELS / name / "expected.npz")
    return errors(logits(khipu, model, expected["ids"], *flags), expected[variant or "output"])


def assert_matches(khipu, case, model, *flags):
    flags += ("--import-type", "f32") if model.suffix != ".gguf" else ()
    assert errors_of(khipu, case, model, *F32_CACHE, *flags).max() < EXACT


def copy_checkpoint(name, folder, config=None, absent=()):
    copy = shutil.copytree(MODELS / name / "hf", folder / "checkpoint")
    changed = json.loads((copy / "config.json").read_text()) | (config or {})
    (copy / "config.json").write_text(json.dumps({key: changed[key] for key in changed if key not in absent}))
    return copy
