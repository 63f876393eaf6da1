#!/usr/bin/env python3
"""Compare khipu with sentence-transformers and transformers on trained embedding, reranking and T5 models.

Needs both packages, and downloads the checkpoints. Exits with status 1 if a target is missed.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import sentence_transformers as st
import torch
import transformers as hf
from check_real_models import run

LEAST_COSINE, MOST_SCORE_ERROR = 0.9999, 0.02
SEPARATOR = "<#>"
QUERIES = ["How did the Inca keep records?", "capital of Ukraine"]
TEXTS = [
    "A khipu is a set of knotted cords, on which Inca officials recorded numbers.",
    "Kyiv is the capital and largest city of Ukraine.",
    "Київ — столиця України.",
    "東京は日本の首都です。",
    "It's 12345.678 km to the naïve CAFÉ; I'LL say x²≥½ 🦙",
    "ok",
    "Wool from alpacas was spun, dyed and plied before the first knot was tied. " * 5 + "Then the counting began.",
]
PROMPTS = [
    "Translate English to German: How old are you?",
    "Answer the question: what is the capital of France?",
    "Write a short story about a llama who learns to count.",
    f"Summarize: {TEXTS[-1]} {TEXTS[0]} {TEXTS[1]}",
]

Khipu = Callable[..., str]


def embed(khipu: Khipu, *flags: object) -> np.ndarray:
    inputs = ["-p", SEPARATOR.join(TEXTS), "--embd-separator", SEPARATOR, "--embd-output-format", "array"]
    return np.array(json.loads(khipu("embed", *inputs, *flags)))


def check_vectors(name: str, khipu: Khipu) -> bool:
    expected = np.asarray(st.SentenceTransformer(name, device="cpu").encode(TEXTS, normalize_embeddings=True))
    least = {kind: (embed(khipu, "--import-type", kind) * expected).sum(1).min() for kind in ["F16", "Q8_0"]}
    print(f"{name}: least cosine {least['F16']:.7f} at F16, {least['Q8_0']:.7f} at Q8_0")
    return bool(least["F16"] >= LEAST_COSINE)


def check_scores(name: str, khipu: Khipu) -> bool:
    model = st.CrossEncoder(name, device="cpu", activation_fn=torch.nn.Identity())
    expected = np.asarray(model.predict([(query, text) for query in QUERIES for text in TEXTS]))
    most = {}
    for kind in ["F16", "Q8_0"]:
        scores = np.concatenate([embed(khipu, "--import-type", kind, "--query", query)[:, 0] for query in QUERIES])
        most[kind] = np.abs(scores - expected).max()
    print(f"{name}: largest error of a score {most['F16']:.4f} at F16, {most['Q8_0']:.4f} at Q8_0")
    return bool(most["F16"] <= MOST_SCORE_ERROR)


def check_replies(name: str, khipu: Khipu) -> bool:
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    model = hf.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)
    equal = 0
    for prompt in PROMPTS:
        ids = model.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=48, do_sample=False)[0]
        expected = tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        reply = khipu("run", "--import-type", "F32", "--temp", 0, "-n", 48, "-p", prompt).removesuffix("\n")
        print(f"  {reply!r}" + ("" if reply == expected else f", but transformers wrote {expected!r}"))
        equal += reply == expected
    print(f"{name}: {equal} of {len(PROMPTS)} greedy replies are equal at F32")
    return equal == len(PROMPTS)


CHECKS = {
    "sentence-transformers/all-MiniLM-L6-v2": check_vectors,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": check_vectors,
    "FacebookAI/xlm-roberta-base": check_vectors,
    "cross-encoder/ms-marco-MiniLM-L6-v2": check_scores,
    "google/flan-t5-small": check_replies,
}


def check(name: str, binary: Path) -> bool:
    def khipu(command: str, *flags: object) -> str:
        # sentence-transformers takes the mean for a checkpoint that names no pooling.
        pooling = ["--pooling", "mean"] if name.startswith("FacebookAI/") else []
        return run(binary, command, "-hf", name, *pooling, *flags)

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KHIPU_CACHE"] = scratch
        return CHECKS[name](name, khipu)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CHECKS), help=f"some of {', '.join(CHECKS)}")
    parser.add_argument("--khipu", type=Path, default=Path("build/khipu"))
    args = parser.parse_args()
    if unknown := set(args.models) - set(CHECKS):
        parser.error(f"there is no check for {', '.join(unknown)}")
    hf.logging.disable_progress_bar()
    results = [check(name, args.khipu) for name in args.models]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
