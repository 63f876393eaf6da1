"""`khipu perplexity` against the same sums in numpy, over the rows of `khipu logits`."""

import random
import re
import struct

import numpy as np
import pytest
import tokenizers
from conftest import FIXTURES

LLAMA = FIXTURES / "models" / "llama"
LENGTH, CHUNKS, VOCABULARY = 41, 3, 301
FIRST = LENGTH // 2
MODEL = ["-m", LLAMA / "model.gguf", "-c", LENGTH, "-t", 1]
COARSE = ["-ctk", "q4_0", "-ctv", "q4_0"]
WORDS = ["the", "knots", "on", "a", "cord", "count", "llamas", "and", "maize\n", "42"]
TEXT = " ".join(random.Random(1).choices(WORDS, k=80))
TOKENIZER = tokenizers.Tokenizer.from_file(str(LLAMA / "hf" / "tokenizer.json"))
IDS = TOKENIZER.encode(TEXT, add_special_tokens=False).ids


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text").write_text(TEXT + "\n")
    return tmp_path / "text"


def chunked(ids):
    return np.array(ids[: LENGTH * CHUNKS], dtype="<i4").reshape(CHUNKS, LENGTH)


def predictions(khipu, folder, chunks, *flags):
    """Log-probabilities of all scored rows, and the loss of each."""
    rows = []
    for chunk in chunks:
        khipu("logits", *MODEL, *flags, "--ids", chunk.tolist(), "-o", folder / "rows.npy")
        rows.append(np.load(folder / "rows.npy")[FIRST:-1].astype(float))
    rows = np.concatenate(rows)
    rows -= np.logaddexp.reduce(rows, axis=1, keepdims=True)
    return rows, -rows[np.arange(len(rows)), chunks[:, FIRST + 1 :].ravel()]


def figures(output, label):
    line = next(line for line in output.splitlines() if line.startswith(label))
    return [float(number) for number in re.findall(r"-?\d+\.\d+", line.removeprefix(label))]


def estimate(samples):
    return np.array([samples.mean(), samples.std(ddof=1) / len(samples) ** 0.5])


@pytest.mark.parametrize("bos", [False, True])
def test_perplexity(khipu, text, tmp_path, bos):
    chunks = chunked([0, *IDS] if bos else IDS)
    if bos:
        chunks[:, 0] = 7
    flags = ["--override-kv", f"tokenizer.ggml.add_bos_token=bool:{bos},tokenizer.ggml.bos_token_id=int:7".lower()]
    mean, error = estimate(predictions(khipu, tmp_path, chunks)[1])
    output = khipu("perplexity", *MODEL, *flags, "-f", text, "--chunks", CHUNKS, "-ub", 8).stdout
    assert figures(output, "Final estimate: PPL =") == pytest.approx(np.exp(mean) * np.array([1, error]), rel=1e-5)


def test_a_bom_and_crlf_change_nothing(khipu, text):
    clean = khipu("perplexity", *MODEL, "-f", text).stdout
    assert f"[{len(IDS) // LENGTH}]" in clean
    text.write_bytes(b"\xef\xbb\xbf" + text.read_bytes().replace(b"\n", b"\r\n"))
    assert khipu("perplexity", *MODEL, "-f", text).stdout == clean


@pytest.fixture
def base(khipu, text, tmp_path):
    khipu("perplexity", *MODEL, "-f", text, "--chunks", CHUNKS, "--kl-divergence-base", tmp_path / "base.kld")
    return tmp_path / "base.kld"


def test_the_base_run_has_llama_cpps_layout(khipu, base, tmp_path):
    header = b"_logits_" + struct.pack("<3i", LENGTH, VOCABULARY, CHUNKS) + chunked(IDS).tobytes()
    assert base.read_bytes().startswith(header)
    rows = np.fromfile(base, [("step", "<f4"), ("lowest", "<f4"), ("level", "<u2", VOCABULARY + 1)], offset=len(header))
    saved = rows["lowest"][:, None] + rows["step"][:, None] * rows["level"][:, :VOCABULARY]
    assert np.abs(saved - predictions(khipu, tmp_path, chunked(IDS))[0]).max() < 16 / 65535


def test_divergence(khipu, base, tmp_path):
    exact, exact_loss = predictions(khipu, tmp_path, chunked(IDS))
    coarse, coarse_loss = predictions(khipu, tmp_path, chunked(IDS), *COARSE)
    divergence = (np.exp(exact) * (exact - coarse)).sum(axis=1)
    change = 100 * (np.exp(-coarse_loss) - np.exp(-exact_loss))
    assert divergence.mean() > 1e-3
    output = khipu("perplexity", *MODEL, *COARSE, "-c", 9, "--kl-divergence-base", base, "--kl-divergence").stdout
    for label, expected, tolerance in [
        ("Mean    KLD:", estimate(divergence), 1e-5),
        ("Maximum KLD:", [divergence.max()], 3e-5),
        ("95.0%   KLD:", [np.percentile(divergence, 95)], 3e-5),
        ("Median  KLD:", [np.median(divergence)], 3e-5),
        ("Mean ln(PPL(Q)/PPL(base))", estimate(coarse_loss - exact_loss), 1e-4),
        ("Cor(ln(PPL(Q)), ln(PPL(base))):", [100 * np.corrcoef(coarse_loss, exact_loss)[0, 1]], 0.01),
        ("Minimum Δp:", [change.min()], 2e-3),
        ("Same top p:", 100 * estimate(exact.argmax(axis=1) == coarse.argmax(axis=1)), 1e-3),
    ]:
        assert figures(output, label) == pytest.approx(expected, abs=tolerance), label


def patched(data, offset, layout, value):
    return data[:offset] + struct.pack(layout, value) + data[offset + 4 :]


@pytest.mark.parametrize(
    "damage, cause",
    [
        (lambda data: b"", "not a base run"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: patched(data, 8, "<i", 0), "damaged header"),
        (lambda data: patched(data, 12, "<i", VOCABULARY - 1), "vocabulary of 300"),
        (lambda data: patched(data, 16, "<i", 2**31 - 1), "cut short"),
        (lambda data: patched(data, 20 + 4 * (LENGTH - 1), "<i", -5), "token id of -5"),
        (lambda data: patched(data, 20 + 4 * LENGTH * CHUNKS, "<f", float("nan")), "damaged in row 0"),
    ],
)
def test_a_damaged_base_run_is_refused(khipu, base, damage, cause):
    base.write_bytes(damage(base.read_bytes()))
    message = khipu.error("perplexity", *MODEL, "--kl-divergence-base", base, "--kl-divergence")
    assert base.name in message and cause in message


def test_a_short_text_is_refused(khipu, text):
    assert f"has {len(IDS)} tokens, and one chunk needs 4000" in khipu.error(
        "perplexity", *MODEL, "-f", text, "-c", 4000
    )
