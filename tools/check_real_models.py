#!/usr/bin/env python3
"""Compare khipu with transformers on trained models: token ids, and mean KL divergence at F16 and Q8_0.

Needs torch and transformers, and downloads the checkpoints. Exits with status 1 if a target is missed.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import huggingface_hub
import numpy as np
import torch
import transformers as hf

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
CHUNK = 512
SCORED = slice(CHUNK // 2, CHUNK - 1)  # the rows of a chunk that llama-perplexity scores
F16_LIMIT, Q8_0_LIMIT = 1e-4, 1.25  # in nats, and as a ratio to llama.cpp
AWKWARD_TEXT = "\nIt's 12345.678 km\t to  Київ,\r\nor 東京 🦙🧶 I'LL say: naïve   x²≥½ <b>&amp;</b>\n\n\n  end "


def run(*command: object) -> str:
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{result.stderr[-2000:]}")
    return result.stdout


def log_probabilities(logits: np.ndarray) -> np.ndarray:
    return torch.from_numpy(logits[SCORED]).double().log_softmax(-1).numpy()


def save_for_llama_cpp(path: Path, chunks: np.ndarray, reference: list[np.ndarray]) -> None:
    """The file of --kl-divergence-base: each row is a step, an offset, and 16-bit counts of steps."""
    vocabulary = reference[0].shape[1]
    with path.open("wb") as file:
        file.write(b"_logits_" + np.array([CHUNK, vocabulary, len(chunks), *chunks.flat], "<i4").tobytes())
        for logits in reference:
            for row in log_probabilities(logits):
                lowest = max(row.min(), row.max() - 16)
                step = (row.max() - lowest) / 65535
                steps = np.rint(np.maximum(row - lowest, 0) / step).astype("<u2")
                file.write(np.array([step, lowest], "<f4").tobytes() + np.pad(steps, (0, vocabulary % 2)).tobytes())


def our_divergence(
    khipu: Path, model: list[object], chunks: np.ndarray, reference: list[np.ndarray], out: Path
) -> float:
    rows = []
    for ids, logits in zip(chunks, reference, strict=True):
        run(khipu, "logits", *model, "--ids", ",".join(map(str, ids)), "-o", out)
        expected = log_probabilities(logits)
        rows.append((np.exp(expected) * (expected - log_probabilities(np.load(out)))).sum(-1))
    return float(np.mean(rows))


def their_divergence(build: Path, model: Path, base: Path) -> float:
    flags = ["-m", model, "-c", CHUNK, "-b", CHUNK, "--kl-divergence-base", base, "--kl-divergence"]
    return float(re.findall(r"Mean\s+KLD:\s+(\S+)", run(build / "bin/llama-perplexity", *flags))[0])


@torch.no_grad()
def check(name: str, args: argparse.Namespace, scratch: Path) -> bool:
    os.environ["KHIPU_CACHE"] = str(scratch)
    wanted = [
        "model.safetensors",
        "config.json",
        "generation_config.json",
        "tokenizer*.json",
        "special_tokens_map.json",
    ]
    folder = huggingface_hub.snapshot_download(name, allow_patterns=wanted)
    text = args.text.read_text() + AWKWARD_TEXT
    (scratch / "text").write_text(text, newline="")
    # This class follows tokenizer.json. AutoTokenizer's choice, GPT2Tokenizer, drops SmolLM2's split at digits.
    ids = hf.PreTrainedTokenizerFast.from_pretrained(folder)(text, verbose=False).input_ids
    tokenize = [args.khipu, "tokenize", "-m", folder, "--import-type", "F16", "-f", scratch / "text", "--ids"]
    passed = json.loads(run(*tokenize)) == ids
    print(f"{name}: {len(ids)} token ids {'are equal' if passed else 'DIFFER'}")

    if len(ids) < args.chunks * CHUNK:
        sys.exit(f"{args.text} is too short for {args.chunks} chunks of {CHUNK} tokens")
    chunks = np.reshape(ids[: args.chunks * CHUNK], (args.chunks, CHUNK))
    model = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    reference = [model(torch.from_numpy(chunk)[None]).logits[0].numpy() for chunk in chunks]
    if args.llama_cpp:
        save_for_llama_cpp(scratch / "base", chunks, reference)

    for kind in ["F16", "Q8_0"]:
        ours = our_divergence(args.khipu, ["-m", folder, "--import-type", kind], chunks, reference, scratch / "out.npy")
        line, limit = f"  {kind}: khipu {ours:.2e}", F16_LIMIT if kind == "F16" else np.inf
        if args.llama_cpp:
            (imported,) = scratch.glob(f"imports/*-{kind}-*/*.gguf")
            theirs = their_divergence(args.llama_cpp, imported, scratch / "base")
            line += f", llama.cpp {theirs:.2e}"
            limit = limit if kind == "F16" else Q8_0_LIMIT * theirs
        print(line + ("" if ours < limit else f"  MISSED: the limit is {limit:.2e}"), flush=True)
        passed &= ours < limit
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="repositories on Hugging Face")
    parser.add_argument("--khipu", type=Path, default=Path("build/khipu"))
    parser.add_argument("--llama-cpp", type=Path, help="a llama.cpp build folder, to measure it on the same files")
    parser.add_argument("--text", type=Path, default=Path("/usr/share/common-licenses/GPL-3"))
    parser.add_argument("--chunks", type=int, default=4, help=f"of {CHUNK} tokens each")
    args = parser.parse_args()
    hf.logging.disable_progress_bar()
    results = []
    for name in args.models:
        with tempfile.TemporaryDirectory() as scratch:
            results.append(check(name, args, Path(scratch)))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
