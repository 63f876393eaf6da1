"""Write the small files that gguf_fuzz and safetensors_fuzz start from. A model's file is too large to mutate well.

PYTHONPATH=tests python tools/make_fuzz_seeds.py tests/fixtures/seeds
"""

import json
import struct
import sys
from pathlib import Path

import gguf
import numpy as np
from gguf_files import GgufFile


def with_length(header: dict) -> bytes:
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    keys = {"general.architecture": "é", "count": 7, "real": 0.5, "flag": True, "ids": [1, -2], "words": ["a", ""]}
    GgufFile(keys, {"t": np.ones((2, 3), np.float32)}).save(folder / "keys.gguf", alignment=8)
    types = {kind.name: kind for kind in gguf.GGML_QUANT_SIZES if kind.name != "Q8_1"}
    blocks = {name: np.arange(gguf.GGML_QUANT_SIZES[kind][1]).astype(np.uint8) for name, kind in types.items()}
    GgufFile({"general.architecture": "a"}, blocks, types).save(folder / "types.gguf")

    tensors = {
        name: {"dtype": name, "shape": [2, 8 // size], "data_offsets": [16 * index, 16 * index + 16]}
        for index, (name, size) in enumerate({"F32": 4, "F16": 2, "BF16": 2, "I64": 8}.items())
    }
    (folder / "tensors.safetensors").write_bytes(with_length({"__metadata__": {}} | tensors) + bytes(range(64)))
    (folder / "index.safetensors").write_bytes(with_length({"weight_map": {"a": "1", "b": "./x/../2"}}))


if __name__ == "__main__":
    main()
