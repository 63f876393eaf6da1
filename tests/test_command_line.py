"""What all commands share: help, errors, the choice of model and llama.cpp's flags. And `khipu logits`."""

import io
import os
import re

import numpy as np
import pytest
from conftest import FIXTURES

LLAMA = FIXTURES / "models" / "llama"
MODEL = LLAMA / "model.gguf"
LOGITS = ["logits", "--ids", "1,2,3", "-o", os.devnull]


def test_every_command_has_help(khipu):
    commands = re.findall(r"^  (\w+)  +\S", khipu("--help").stdout, re.MULTILINE)
    assert {"logits", "models", "perplexity"} <= set(commands)
    for command in commands:
        run = khipu(command, "--help")
        assert f"Usage: khipu {command}" in run.stdout and run.stderr == ""
        assert khipu("help", command).stdout == run.stdout


def test_help_shows_short_names_defaults_and_variables(khipu):
    words = " ".join(khipu("perplexity", "-h").stdout.split())
    assert "-ub, --ubatch-size N the most tokens in one step (default: 512) [LLAMA_ARG_UBATCH]" in words


def test_version(khipu):
    assert re.fullmatch(r"khipu \d+\.\d+\.\d+\n", khipu("--version").stdout)
    assert khipu("logits", "--version").stdout == khipu("--version").stdout


@pytest.mark.parametrize(
    "words, cause",
    [
        (["lgits"], 'unknown command "lgits"'),
        (["-m", MODEL], "khipu run -m"),
        (["logits", "-m", MODEL, "-o", os.devnull], "--ids 1,2,3 is required"),
        (LOGITS, "-m PATH or -hf"),
        ([*LOGITS, MODEL], "unexpected argument"),
        ([*LOGITS, "-m", MODEL, "-hf", "a/b"], "both -m and -hf"),
        ([*LOGITS, "-m", "Qwen/Qwen3-0.6B"], "give -hf Qwen/Qwen3-0.6B"),
        ([*LOGITS, "-m", "no\nsuch\x1b.gguf"], r"no\nsuch\x1b.gguf"),
        ([*LOGITS, "-m", MODEL, "-ctk", "q6_k"], "-ctk: expected one of f32, f16"),
        ([*LOGITS, "-m", MODEL, "-ub", 0], "-ub: expected at least 1"),
        ([*LOGITS, "-m", MODEL, "-t", 100000], "-t: expected at most"),
        ([*LOGITS, "-m", MODEL, "--rope-scale", 0], "--rope-scale: expected a number above 0"),
        ([*LOGITS, "-m", MODEL, "--import-type", "q9"], "--import-type"),
        ([*LOGITS, "-m", MODEL, "--ids", "1,,2"], "--ids: expected a whole number"),
        ([*LOGITS, "-m", MODEL, "--ids", "1,301"], "301"),
        ([*LOGITS, "-m", MODEL, "-c", 2], "context"),
    ],
)
def test_an_error_is_one_line(khipu, words, cause):
    run = khipu(*words, check=False)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (1, "", 1)
    assert run.stderr.startswith("error: ") and cause in run.stderr


def test_a_failed_write_is_an_error(khipu):
    with open("/dev/full", "w") as full:
        assert "standard output" in khipu.error("--help", stdout=full)
    assert "/dev/full" in khipu.error(*LOGITS, "-m", MODEL, "-o", "/dev/full")


def test_a_typed_model_overrules_the_variables(khipu):
    khipu(*LOGITS, env={"LLAMA_ARG_MODEL": MODEL})
    khipu(*LOGITS, "-m", MODEL, env={"LLAMA_ARG_HF_REPO": "a/b", "LLAMA_ARG_MODEL": "missing"})
    assert "a/b is not in" in khipu.error(*LOGITS, "-hf", "a/b", env={"LLAMA_ARG_MODEL": MODEL})


def test_flags_without_effect_warn_only_if_something_is_not_had(khipu):
    honoured = "-ngl 0 -b 2048 -fa -fa on --mmap --no-warmup --jinja -dev none -ot exps=CPU -t -1 -np 1 -kvu -cram 0"
    assert khipu(*LOGITS, "-m", MODEL, *honoured.split()).stderr == ""
    for flags in ["-ngl 99", "-fa off", "--no-mmap", "--mlock", "--no-jinja", "-tb 4", "--reasoning-budget 0"]:
        assert khipu(*LOGITS, "-m", MODEL, *flags.split()).stderr.startswith(f"warning: {flags.split()[0]} ")


def test_flags_for_a_gpu_stop_nothing_where_there_is_none(khipu):
    flags = ["-ot", r"blk\.\d{1,2}\.ffn=CPU", "-ncmoe", -1, "-fitt", -1, "-dev", "Vulkan0", "-sm", "row"]
    assert "everything runs on the CPU" in khipu(*LOGITS, "-m", MODEL, *flags).stderr
    table = khipu(
        "bench", "-m", MODEL, *["-p", "1", "-n", "0", "-r", "1", "--no-limits", "-sm", "none,layer", "-mg", "0,1"]
    ).stdout
    assert table.count("pp1") == 4


def test_verbosity_is_numbered_as_in_llama_cpp(khipu):
    logs = [khipu(*LOGITS, "-m", MODEL, "--mlock", "-lv", level).stderr for level in range(6)]
    assert ["warning: " in log for log in logs] == [False, False, True, True, True, True]
    assert ["model: " in log for log in logs] == [False, False, False, False, True, True]


def test_listing_devices_needs_no_model(khipu):
    assert re.search(r"CPU: .*\(scalar, ", khipu("run", "--list-devices", env={"KHIPU_ISA": "scalar"}).stdout)


def test_logits_stream_to_a_pipe(khipu):
    expected = np.load(LLAMA / "expected.npz")
    flags = ["--ids", expected["ids"].tolist(), "-o", "/dev/stdout", "-ctk", "f32", "-ctv", "f32", "-ub", 16]
    rows = np.load(io.BytesIO(khipu("logits", "-m", MODEL, *flags, text=False).stdout))
    assert rows.dtype == np.float32 and rows.shape == expected["output"].shape
    assert np.abs(rows - expected["output"]).max() < 0.05


def test_a_failed_run_keeps_the_old_output(khipu, tmp_path):
    (tmp_path / "out.npy").write_text("old")
    khipu.error("logits", "-m", MODEL, "--ids", "1,999", "-o", tmp_path / "out.npy")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_results_never_replace_a_model_or_the_text(khipu, tmp_path):
    model, text = tmp_path / "model", tmp_path / "text.txt"
    model.write_bytes(MODEL.read_bytes())
    text.write_text("knots " * 99)
    before = model.read_bytes(), text.read_bytes()
    scoring = ["perplexity", "-m", model, "-f", text, "-c", 32, "--kl-divergence-base"]
    for command in (scoring, ["logits", "-m", model, "--ids", 1, "-o"], ["inspect", model, "--log-file"]):
        assert "is a model" in khipu.error(*command, model)
    assert "would replace the input" in khipu.error(*scoring, text)
    assert (model.read_bytes(), text.read_bytes()) == before


def test_a_replaced_file_keeps_its_permissions(khipu, tmp_path):
    (tmp_path / "out").touch(0o600)
    khipu("logits", "-m", MODEL, "--ids", 1, "-o", tmp_path / "out")
    assert (tmp_path / "out").stat().st_size > 0 and (tmp_path / "out").stat().st_mode & 0o777 == 0o600


def test_the_log_file_is_a_copy_of_the_log(khipu, tmp_path):
    run = khipu("run", "--log-file", tmp_path / "log", "-mm", "image.gguf", "-m", tmp_path / "absent.gguf", check=False)
    assert [line.partition(":")[0] for line in run.stderr.splitlines()] == ["warning", "error"]
    assert (tmp_path / "log").read_text() == run.stderr
