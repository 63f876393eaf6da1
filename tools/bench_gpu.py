"""Speed on a GPU, on random weights in the shape of Llama 3.1 8B, in turns with llama.cpp if that is given.

It writes one file at a time into the temporary folder, of up to 16 GB. It needs numpy and gguf.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np

Type = gguf.GGMLQuantizationType
WIDTH, INNER, HEADS, KEY_HEADS, VOCABULARY = 4096, 14336, 32, 8, 128256
# Where a block has its 16-bit scales, and values that give weights of about 0.02 around zero.
SCALES = {Type.Q8_0: {0: 3e-4}, Type.Q4_K: {0: 1e-4, 2: 7.5e-4}, Type.Q6_K: {208: 2e-5}}
DISTINCT_BLOCKS = 100_003


class Work(NamedTuple):
    prompt: int = 0
    generated: int = 0
    streams: int = 1


DECODE = {"Decode": Work(generated=128)}
WORK = {
    "Q4_K_M": {"Prompt of 512": Work(512)} | DECODE | {f"{n} streams": Work(0, 64, n) for n in (8, 32)},
    "Q8_0": DECODE,
    "F16": DECODE,
}


def random_blocks(kind: Type) -> np.ndarray:
    random = np.random.default_rng(0)
    if kind == Type.F16:
        return random.normal(0, 0.02, DISTINCT_BLOCKS).astype(np.float16).view(np.uint8)
    blocks = random.integers(0, 256, (DISTINCT_BLOCKS, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    for at, scale in SCALES[kind].items():
        blocks[:, at : at + 2] = np.array([scale], np.float16).view(np.uint8)
    return blocks


def tensors_of(mix: str, layers: int) -> dict[str, tuple[tuple[int, ...], Type]]:
    """Q4_K_M gives Q6_K to the output, and to the values and down projections of half the layers, as llama.cpp does."""
    usual, better = (Type.Q4_K, Type.Q6_K) if mix == "Q4_K_M" else (getattr(Type, mix),) * 2
    keys = WIDTH // HEADS * KEY_HEADS
    tensors: dict[str, tuple[tuple[int, ...], Type]] = {
        "token_embd": ((VOCABULARY, WIDTH), usual),
        "output_norm": ((WIDTH,), Type.F32),
        "output": ((VOCABULARY, WIDTH), better),
    }
    for layer in range(layers):
        is_better = not layers // 8 <= layer < 7 * layers // 8 or (layer - layers // 8) % 3 == 2
        shapes = {
            "attn_q": (WIDTH, WIDTH),
            "attn_k": (keys, WIDTH),
            "attn_v": (keys, WIDTH),
            "attn_output": (WIDTH, WIDTH),
        }
        shapes |= {"ffn_gate": (INNER, WIDTH), "ffn_up": (INNER, WIDTH), "ffn_down": (WIDTH, INNER)}
        for name, shape in shapes.items():
            tensors[f"blk.{layer}.{name}"] = shape, better if is_better and name in ("attn_v", "ffn_down") else usual
        tensors |= {f"blk.{layer}.{name}_norm": ((WIDTH,), Type.F32) for name in ("attn", "ffn")}
    return tensors


def write_model(path: Path, mix: str, layers: int) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    sizes = {"block_count": layers, "context_length": 131072, "embedding_length": WIDTH, "vocab_size": VOCABULARY}
    sizes |= {"feed_forward_length": INNER, "attention.head_count": HEADS, "attention.head_count_kv": KEY_HEADS}
    for key, size in sizes.items():
        writer.add_uint32(f"llama.{key}", size)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("none")
    tensors = tensors_of(mix, layers)
    shapes = {name: gguf.quant_shape_to_byte_shape(shape, kind) for name, (shape, kind) in tensors.items()}
    for name, (_, kind) in tensors.items():
        writer.add_tensor_info(f"{name}.weight", shapes[name], np.dtype(np.uint8), int(np.prod(shapes[name])), kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    kinds = {kind for _, kind in tensors.values()} - {Type.F32}
    pools = {kind: random_blocks(kind) for kind in kinds} | {Type.F32: np.ones(1, np.float32).view(np.uint8)}
    for name, (_, kind) in tensors.items():
        writer.write_tensor_data(np.resize(pools[kind], shapes[name]))
    writer.close()


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True).stdout


def run_khipu(program: Path, model: Path, work: Work) -> dict[str, float]:
    sizes = ["-p", work.prompt, "-n", work.generated, "--streams", work.streams, "-d", 32 if work.streams > 1 else 0]
    return json.loads(output_of(program, "bench", "-m", model, "-ngl", 99, *sizes, "-r", 3, "-o", "json", "-lv", 2))[0]


def run_peer(folder: Path, model: Path, work: Work) -> float:
    common = ["-m", model, "-ngl", 99]
    if work.streams == 1:
        sizes = ["-p", work.prompt, "-n", work.generated, "-r", 3, "-o", "json"]
        return json.loads(output_of(folder / "llama-bench", *common, *sizes))[0]["avg_ts"]
    sizes = ["-npp", 32, "-ntg", work.generated, "-npl", work.streams, "-c", 256 * work.streams]
    table = output_of(folder / "llama-batched-bench", *common, *sizes)
    return float(re.findall(r"^\|\s+\d.*", table, re.MULTILINE)[-1].split("|")[8])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("khipu", type=Path)
    parser.add_argument("--llama-cpp", type=Path, help="the folder of its programs")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--layers", type=int, default=32)
    args = parser.parse_args()
    print("| Work | khipu | Of the limit | llama.cpp |\n|---|--:|--:|--:|")
    for mix, all_work in WORK.items():
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder, "model.gguf")
            write_model(model, mix, args.layers)
            for name, work in all_work.items():
                ours, theirs = [], []
                for _ in range(args.rounds):
                    ours.append(run_khipu(args.khipu, model, work))
                    theirs += [run_peer(args.llama_cpp, model, work)] if args.llama_cpp else []
                rate, share = (statistics.median(run[field] for run in ours) for field in ("avg_ts", "limit_share"))
                peer = f"{statistics.median(theirs):,.0f}" if theirs else ""
                print(f"| {name}, {mix} | {rate:,.0f} | {share:.0%} | {peer} |")


if __name__ == "__main__":
    main()
