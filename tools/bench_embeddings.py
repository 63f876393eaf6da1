"""MiniLM on 1,000 sentences: khipu's server in turns with llama-server and ONNX Runtime.

python tools/bench_embeddings.py MODEL.gguf LLAMA_SERVER

The file is an import of sentence-transformers/all-MiniLM-L6-v2. It needs onnxruntime and huggingface_hub,
and downloads the ONNX export. All three get token ids, so no tokenizer is timed.
"""

import base64
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub
import numpy as np
import onnxruntime
from served import Served

EXPORT, SENTENCES, ROUNDS, THREADS = "Xenova/all-MiniLM-L6-v2", 1000, 5, str(os.cpu_count())
ONNX_BATCH = 32  # as in sentence-transformers

Embed = Callable[[list[list[int]]], np.ndarray]


def sentences_as_ids(server: Served) -> list[list[int]]:
    text = " ".join(" ".join(path.read_text().split()) for path in sorted(Path("/usr/share/common-licenses").iterdir()))
    sentences = [one for one in dict.fromkeys(re.split(r"(?<=[.;:]) ", text)) if 10 <= len(one) <= 400]
    return [server.post("/tokenize", {"content": one, "add_special": True})["tokens"] for one in sentences[:SENTENCES]]


def over_http(port: int) -> Embed:
    def embed(inputs: list[list[int]]) -> np.ndarray:
        body = json.dumps({"input": inputs, "encoding_format": "base64"}).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/v1/embeddings", body, {"Content-Type": "application/json"}
        )
        with urllib.request.urlopen(request) as answer:
            return np.stack(
                [np.frombuffer(base64.b64decode(one["embedding"]), "f4") for one in json.load(answer)["data"]]
            )

    return embed


@contextmanager
def llama_server(binary: str, model: str) -> Iterator[Embed]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    flags = ["-m", model, "--embeddings", "--port", str(port), "-t", THREADS, "-np", "16", "--log-disable"]
    with subprocess.Popen([binary, *flags]) as process:
        try:
            ready = ["curl", "-sfo", os.devnull, "--retry", "30", "--retry-all-errors", "--retry-delay", "1"]
            subprocess.run([*ready, f"http://127.0.0.1:{port}/health"], check=True)
            yield over_http(port)
        finally:
            process.terminate()


def onnx_runtime() -> Embed:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(THREADS)
    session = onnxruntime.InferenceSession(huggingface_hub.hf_hub_download(EXPORT, "onnx/model.onnx"), options)

    def embed(inputs: list[list[int]]) -> np.ndarray:
        # Sorted by length, batches need the least padding.
        order, sums = np.argsort([len(one) for one in inputs]), []
        for first in range(0, len(inputs), ONNX_BATCH):
            batch = [inputs[index] for index in order[first : first + ONNX_BATCH]]
            ids = np.array([one + [0] * (len(batch[-1]) - len(one)) for one in batch])
            mask = (ids != 0).astype(np.int64)
            states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
            sums.append((mask[:, None].astype("f4") @ states)[:, 0])
        vectors = np.concatenate(sums)[np.argsort(order)]
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))

    return embed


def race(engines: dict[str, Embed], inputs: list[list[int]]) -> None:
    print(f"{len(inputs)} sentences of {sum(map(len, inputs))} tokens in all")
    seconds: dict[str, list[float]] = {name: [] for name in engines}
    vectors = {}
    for _ in range(ROUNDS):
        for name, embed in engines.items():
            start = time.monotonic()
            vectors[name] = embed(inputs)
            seconds[name].append(time.monotonic() - start)
    for name, times in seconds.items():
        ratio = statistics.median(one / ours for one, ours in zip(times, seconds["khipu"], strict=True))
        cosine = (vectors[name] * vectors["ONNX Runtime"]).sum(1).min()
        print(f"{name}: {statistics.median(times):.2f} s, {ratio:.2f} times khipu's; least cosine {cosine:.5f}")


def main() -> None:
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    model, binary = sys.argv[1:]
    with tempfile.TemporaryDirectory() as home, llama_server(binary, model) as peer:
        server = Served(Path(home), ["-m", model, "--embeddings", "-t", THREADS])
        try:
            engines = {"khipu": over_http(server.port), "llama-server": peer, "ONNX Runtime": onnx_runtime()}
            race(engines, sentences_as_ids(server))
        finally:
            server.stop()


if __name__ == "__main__":
    main()
