"""Record the types and rounding errors that llama.cpp gives the inputs of tests/quantize_cases.py.

PYTHONPATH=tests python tools/record_llama_quantize.py path/to/llama-quantize > tests/fixtures/llama_quantize.json
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import quantize_cases as cases
from gguf_files import GgufFile


def llama_quantize(model: GgufFile, options: list[str], mix: str) -> GgufFile:
    with tempfile.TemporaryDirectory() as folder:
        source, result = model.save(Path(folder) / "in.gguf"), Path(folder) / "out.gguf"
        subprocess.run([sys.argv[1], *options, source, result, mix, "1"], check=True, capture_output=True)
        return GgufFile.read(result)


def main() -> None:
    types = {}
    for model, options, mix in cases.MIX_CASES:
        result = llama_quantize(cases.skeleton(**cases.MODELS[model]), options, mix)
        types[cases.case_name(model, options, mix)] = cases.type_list(result)
    errors = {}
    for distribution in cases.DISTRIBUTIONS:
        sample = cases.sample(distribution)
        errors[distribution] = {
            name: cases.rounding_error(sample, llama_quantize(sample, ["--token-embedding-type", name], "Q8_0"))
            for name in cases.BLOCK_TYPES
        }
    print(json.dumps({"types": types, "errors": errors}, indent=1))


if __name__ == "__main__":
    main()
