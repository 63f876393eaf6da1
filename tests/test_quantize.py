"""`khipu quantize`, and through it the decoding of every weight type."""

import json
import os
import signal
import subprocess

import gguf
import numpy as np
import pytest
import quantize_cases as cases
from conftest import FIXTURES
from gguf_files import GgufFile, Type

LLAMA_CPP = json.loads((FIXTURES / "llama_quantize.json").read_text())
LLAMA = FIXTURES / "models" / "llama"
READ_ONLY_TYPES = "Q2_K Q3_K IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S TQ1_0 TQ2_0 MXFP4 NVFP4"
WEIGHT = "blk.0.ffn_up.weight"


@pytest.fixture
def quantize(khipu, tmp_path):
    def run(model, mix, *options):
        khipu("quantize", *options, model.save(tmp_path / "in.gguf"), tmp_path / "out.gguf", mix)
        return GgufFile.read(tmp_path / "out.gguf")

    return run


@pytest.fixture
def small(tmp_path):
    return cases.skeleton(layers=1).save(tmp_path / "in.gguf")


@pytest.mark.parametrize("name", ["F16", "BF16", *cases.BLOCK_TYPES, *READ_ONLY_TYPES.split()])
def test_random_blocks_decode_as_in_the_gguf_package(quantize, name):
    # 1,000 blocks reach every entry of the largest codebook.
    blocks = np.random.RandomState(0).randint(0, 256, (1000, gguf.GGML_QUANT_SIZES[Type[name]][1]), np.uint8)
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(blocks, Type[name])
    finite = np.isfinite(expected).all(axis=1)
    assert finite.sum() > 900
    model = GgufFile({"general.architecture": "none"}, {WEIGHT: blocks[finite]}, {WEIGHT: Type[name]})
    np.testing.assert_array_equal(quantize(model, "F32", "--allow-requantize").tensors[WEIGHT], expected[finite])


@pytest.mark.parametrize("case", cases.MIX_CASES, ids=lambda case: cases.case_name(*case))
def test_each_tensor_gets_the_type_that_llama_cpp_gives_it(quantize, case):
    model, options, mix = case
    result = quantize(cases.skeleton(**cases.MODELS[model]), mix, *options)
    assert cases.type_list(result) == LLAMA_CPP["types"][cases.case_name(*case)]
    assert result.keys["general.file_type"] == gguf.LlamaFileType["ALL_F32" if mix == "F32" else f"MOSTLY_{mix}"]


@pytest.mark.parametrize("name", cases.BLOCK_TYPES)
@pytest.mark.parametrize("distribution", cases.DISTRIBUTIONS)
def test_the_error_is_no_more_than_llama_cpps(quantize, distribution, name):
    sample = cases.sample(distribution)
    result = quantize(sample, "Q8_0", "--token-embedding-type", name)
    assert result.type_of("token_embd.weight") == Type[name]
    assert cases.rounding_error(sample, result) <= LLAMA_CPP["errors"][distribution][name] * (1 + 1e-9)


@pytest.mark.parametrize("name", ["Q8_0", "F16", "BF16"])
def test_plain_roundings_give_the_gguf_packages_bytes(quantize, name):
    sample = cases.sample("heavy tails")
    values = sample.tensors["token_embd.weight"]
    values[0, :32] = [127, *np.arange(-15, 15) + 0.5, np.nextafter(np.float32(0.5), 0)]  # ties
    result = quantize(sample, name).tensors["token_embd.weight"]
    assert result.tobytes() == gguf.quantize(values, Type[name]).tobytes()


@pytest.mark.parametrize("mix", ["Q8_0", "Q4_0", "Q4_K_M"])
def test_rows_that_fit_no_block_become_f16(quantize, mix):
    result = quantize(cases.skeleton(layers=1, width=40), mix)
    assert result.type_of(WEIGHT) == result.type_of("output.weight") == Type.F16


def test_keys_and_other_tensors_survive_and_shards_are_joined(khipu, tmp_path):
    model = GgufFile.read(LLAMA / "model.gguf")
    model.tensors["routing_table"] = np.arange(12, dtype=np.int32).reshape(3, 4)
    khipu("quantize", model.save(tmp_path / "in.gguf", split_max_tensors=8), tmp_path / "out.gguf", "Q8_0")
    result = GgufFile.read(tmp_path / "out.gguf")
    assert result.keys == model.keys | {"general.file_type": 7, "general.quantization_version": 2}
    assert list(result.tensors) == list(model.tensors)
    for name in ("routing_table", "output_norm.weight"):
        np.testing.assert_array_equal(result.tensors[name], model.tensors[name], strict=True)


def test_a_quantised_model_predicts_much_the_same(khipu, tmp_path):
    khipu("quantize", "-m", LLAMA / "hf", tmp_path / "out.gguf", "Q8_0")
    expected = np.load(LLAMA / "expected.npz")
    ids = ",".join(map(str, expected["ids"]))
    khipu("logits", "-m", tmp_path / "out.gguf", "--ids", ids, "-o", tmp_path / "logits.npy")
    assert np.corrcoef(np.load(tmp_path / "logits.npy").ravel(), expected["output"].ravel())[0, 1] > 0.99


def test_the_bytes_do_not_depend_on_threads_or_on_how_the_type_is_spelled(khipu, tmp_path):
    source = cases.sample("normal").save(tmp_path / "in.gguf", alignment=256)
    khipu("quantize", source, "q4_k", 1)
    khipu("quantize", source, tmp_path / "named.gguf", 15, 3)
    assert (tmp_path / "named.gguf").read_bytes() == (tmp_path / "ggml-model-Q4_K_M.gguf").read_bytes()
    assert "general.alignment" not in GgufFile.read(tmp_path / "named.gguf").keys


def test_a_dry_run_tells_the_size_and_writes_nothing(khipu, small):
    plan = khipu("quantize", "--dry-run", small, "Q4_K_M").stdout
    assert list(small.parent.iterdir()) == [small]
    khipu("quantize", small, "Q4_K_M")
    assert plan.endswith(f"-> {small.with_name('ggml-model-Q4_K_M.gguf').stat().st_size} bytes\n")
    assert "output.weight [256, 2] F32 -> Q6_K" in " ".join(plan.split())


@pytest.mark.parametrize(
    ("name", "value", "mix", "cause"),
    [
        (WEIGHT, np.nan, "Q4_K_M", "a NaN in row 1"),
        (WEIGHT, -np.inf, "F32", "an infinity"),
        ("output_norm.weight", np.nan, "Q8_0", "a NaN"),
        (WEIGHT, 7e4, "F16", "too large for F16"),
        (WEIGHT, 1e7, "Q8_0", "too large for Q8_0"),
        (WEIGHT, 1e30, "Q6_K", "too large for Q6_K"),
    ],
)
def test_weights_that_cannot_be_stored_are_refused(khipu, tmp_path, name, value, mix, cause):
    model = cases.skeleton(layers=1)
    model.tensors[name].flat[-1] = value
    source = model.save(tmp_path / "in.gguf")
    message = khipu.error("quantize", source, mix)
    assert all(part in message for part in ("in.gguf", name, cause))
    assert list(tmp_path.iterdir()) == [source]


def test_quantised_input_needs_permission(khipu, small):
    once, twice = small.with_name("once.gguf"), small.with_name("twice.gguf")
    khipu("quantize", small, once, "Q8_0")
    assert "--allow-requantize" in khipu.error("quantize", once, twice, "Q4_0")
    khipu("quantize", once, twice, "Q8_0")
    assert twice.read_bytes() == once.read_bytes()


def test_the_input_is_never_replaced(khipu, tmp_path):
    first = cases.skeleton(layers=1).save(tmp_path / "in.gguf", split_max_tensors=6)
    (tmp_path / "link.gguf").symlink_to(first)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert len(before) == 3
    for output in before:
        assert "would replace the input" in khipu.error("quantize", first, output, "Q8_0")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_interrupt_stops_the_writing(khipu, tmp_path):
    # A pipe holds the program in the middle of the file until the signal has been sent.
    source, pipe = cases.sample("normal").save(tmp_path / "in.gguf"), tmp_path / "pipe"
    os.mkfifo(pipe)
    command = khipu.command("quantize", source, pipe, "F32")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process, pipe.open("rb") as output:
        output.read(1)
        process.send_signal(signal.SIGINT)
        output.read()
        assert "interrupted" in process.communicate()[1]
    assert process.returncode == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "IN [OUT] TYPE"),
        (["Q3_K_M", "2"], "Choose from Q8_0"),
        (["out.gguf", "Q8_0", "many"], "many"),
        (["--output-tensor-type", "q2_k", "Q8_0"], "q2_k"),
        (["nowhere/out.gguf", "Q8_0"], "cannot write nowhere/out.gguf"),
    ],
)
def test_a_bad_command_line_is_explained(khipu, small, words, cause):
    assert cause in khipu.error("quantize", small, *words, cwd=small.parent)
    assert list(small.parent.iterdir()) == [small]
