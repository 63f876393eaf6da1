"""`khipu bench`. Nothing here depends on how fast the machine is."""

import csv
import json
import shutil
import sqlite3
import statistics

import pytest
from gguf_files import GgufFile
from tiny_models import MODELS, NAMES

LLAMA = MODELS / "llama" / "model.gguf"
QUICK = ["--no-limits", "-r", 1]
LLAMA_BENCH_FIELDS = """
    build_commit build_number cpu_info gpu_info backends model_filename model_type model_size model_n_params n_batch
    n_ubatch n_threads cpu_mask cpu_strict poll type_k type_v n_gpu_layers n_cpu_moe split_mode main_gpu no_kv_offload
    flash_attn devices tensor_split tensor_buft_overrides load_mode embeddings no_op_offload no_host fit_target
    fit_min_ctx n_prompt n_gen n_depth test_time avg_ns stddev_ns avg_ts stddev_ts samples_ns samples_ts
"""


def bench(khipu, flags, model=LLAMA):
    return json.loads(khipu("bench", "-m", model, *QUICK, "-o", "json", *flags.split()).stdout)


def fields(results, *names):
    return [tuple(result[name] for name in names) for result in results]


def test_the_defaults_and_fields_are_llama_benchs(khipu):
    results = json.loads(khipu("bench", "-m", LLAMA, "-t", 1, "--no-limits", "-o", "json").stdout)
    assert fields(results, "n_prompt", "n_gen", "n_depth") == [(512, 0, 0), (0, 128, 0)]
    assert set(results[0]) >= set(LLAMA_BENCH_FIELDS.split())
    assert len(results[0]["samples_ns"]) == 5
    assert results[0]["model_size"] == sum(tensor.nbytes for tensor in GgufFile.read(LLAMA).tensors.values())


def test_a_rate_counts_the_timed_tokens_of_all_streams(khipu):
    (result,) = bench(khipu, "-p 0 -n 0 -pg 5,2 -d 70 --streams 3 -r 4")
    rates = [3 * (5 + 2) * 1e9 / time for time in result["samples_ns"]]
    assert result["samples_ts"] == pytest.approx(rates)
    assert result["avg_ts"] == pytest.approx(statistics.mean(rates))
    assert result["stddev_ts"] == pytest.approx(statistics.stdev(rates))


@pytest.mark.parametrize(
    "flags, values",
    [
        ("-p 3,1", [3, 1]),
        ("-p 2 -p 5", [2, 5]),
        ("-p 0-3", [1, 2, 3]),
        ("-p 2-9+3,4", [2, 5, 8, 4]),
        ("-p 1-9*3", [1, 3, 9]),
    ],
)
def test_lists_and_ranges(khipu, flags, values):
    assert [result["n_prompt"] for result in bench(khipu, f"-n 0 {flags}")] == values


def test_settings_multiply_out(khipu, tmp_path):
    other = shutil.copy(LLAMA, tmp_path / "model-1-2.gguf")
    results = bench(
        khipu, f"-m {other} -p 2 -n 1 -d 0,4 -t 1-2 -ctk f32,q8_0 -ub 8 -fa 0,1 -ngl 0 -mmp 1 -nkvo 0 --no-warmup"
    )
    assert fields(results, "model_filename", "type_k", "n_threads", "n_depth", "n_prompt", "n_ubatch") == [
        (str(model), keys, threads, depth, prompt, 8)
        for model in (LLAMA, other)
        for keys in ("f32", "q8_0")
        for threads in (1, 2)
        for depth in (0, 4)
        for prompt in (2, 0)
    ]


def test_every_format_holds_the_same_tests(khipu, tmp_path):
    model = shutil.copy(LLAMA, tmp_path / 'it\'s "quoted".gguf')

    def output(form):
        return khipu("bench", "-m", model, *QUICK, "-p", 3, "-n", 2, "-d", 4, "-o", form).stdout

    expected = [(str(model), 3), (str(model), 0)]
    assert fields(map(json.loads, output("jsonl").splitlines()), "model_filename", "n_prompt") == expected
    rows = csv.DictReader(output("csv").splitlines())
    assert [(row["model_filename"], int(row["n_prompt"])) for row in rows] == expected
    database = sqlite3.connect(":memory:")
    database.executescript(output("sql"))
    assert database.execute("SELECT model_filename, n_prompt FROM llama_bench").fetchall() == expected
    titles, _, *table = ([cell.strip() for cell in line.split("|")] for line in output("md").splitlines())
    assert [row[titles.index("test")] for row in table] == ["pp3 @ d4", "tg2 @ d4"]


def test_the_work_of_a_token_is_its_weights_and_its_rows(khipu):
    model = GgufFile.read(LLAMA)
    head = "output.weight" if "output.weight" in model.tensors else "token_embd.weight"
    matrices = [head, *(name for name, tensor in model.tensors.items() if "blk." in name and tensor.ndim == 2)]
    keys, queries = (sum(len(model.tensors[name]) for name in matrices if part in name) for part in ("_k.", "_q."))
    (result,) = bench(khipu, "-p 0 -n 1 -d 99 --streams 3")
    assert result["bytes_read"] == sum(model.tensors[name].nbytes for name in matrices) + 3 * 100 * keys * 2 * 2
    assert result["multiply_adds"] == 3 * (sum(model.floats(name).size for name in matrices) + 100 * queries * 2)


def test_smaller_steps_read_more_and_multiply_the_same(khipu):
    whole, cut = bench(khipu, "-p 20 -n 0 --streams 3 -ub 512,7")
    assert whole["multiply_adds"] == cut["multiply_adds"]
    assert cut["bytes_read"] > 4 * whole["bytes_read"]


def test_a_token_reads_only_its_own_experts(khipu):
    path = MODELS / "qwen3moe" / "model.gguf"
    model = GgufFile.read(path)
    unused = 1 - model.keys["qwen3moe.expert_used_count"] / model.keys["qwen3moe.expert_count"]
    experts = sum(tensor.nbytes for name, tensor in model.tensors.items() if "_exps." in name)
    one, two = bench(khipu, "-p 0 -n 1 --streams 1,2", path)
    keys = sum(len(tensor) for name, tensor in model.tensors.items() if name.endswith("attn_k.weight"))
    assert two["bytes_read"] - one["bytes_read"] == pytest.approx(experts * (unused - unused**2) + keys * 4, abs=1)


def test_the_limit_is_the_slower_of_reading_and_multiplying(khipu):
    (result,) = bench(khipu, "-p 0 -n 1 -t 1 --limits")
    seconds = {
        "read": result["bytes_read"] / (result["peak_read_gbs"] * 1e9),
        "int8": 2 * result["multiply_adds"] / (result["peak_int8_gops"] * 1e9),
    }
    assert result["limit_by"] == max(seconds, key=seconds.get)
    assert result["limit_ts"] == pytest.approx(1 / max(seconds.values()))
    assert result["limit_share"] == pytest.approx(result["avg_ts"] / result["limit_ts"])


@pytest.mark.parametrize("name", NAMES)
def test_every_kind_of_model_runs(khipu, name):
    model = MODELS / name / "model.gguf"
    results = bench(
        khipu, "-p 9 -n 2 -pg 3,1 -d 0,5 --streams 2 -t 1", model if model.exists() else model.with_name("hf")
    )
    assert results and all(result["multiply_adds"] > 0 for result in results)


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("-p 0 -n 0", "nothing to time"),
        ("-p -1", "-p: expected a number from 0"),
        ("-p 1,,2", "-p: expected a whole number"),
        ("-n 5-1", "does not rise"),
        ("-n 0-8*2", "does not rise"),
        ("-n 1-8+0", "does not rise"),
        ("-d 0-2000000000", "limit of 4096 values"),
        ("-p 1-4000 -d 1-4000", "limit of 65536 tests"),
        ("-t 1,x", "-t: expected a whole number"),
        ("-ctv f16,q6_k", "-ctv: expected one of"),
        ("-pg 5", "-pg: expected two numbers"),
        ("--streams 0", "--streams: expected a number from 1"),
        ("-o xml", "-o: expected one of"),
        ("-c 100 -p 60 -n 0 -d 0,60", "120 tokens does not fit the context of 100"),
        ("-p 16000000 --streams 4096", "of memory is free"),
    ],
)
def test_a_bad_request_is_refused_before_any_result(khipu, flags, cause):
    run = khipu("bench", "-m", LLAMA, *flags.split(), check=False)
    assert (run.returncode, run.stdout) == (1, "")
    assert cause in run.stderr.splitlines()[-1]
