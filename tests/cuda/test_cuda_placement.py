"""Parts of a model on the CPU and on several GPUs."""

import json
import os
import re

import pytest
from gpus import ALL_LAYERS, emulated, sized, widened, with_gpu  # noqa: F401
from test_models import gguf_of, ids_of
from tiny_models import F32_CACHE, assert_matches, logits

TWO = sized(1 << 20, 1 << 20)
UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def load(name, *flags):
    return ["logits", "-m", gguf_of(name), "--ids", 1, "-o", os.devnull, "-c", 64, "-ub", 8, *flags]


def shares(khipu, name, *flags, env=None):
    """The bytes of weights and of scratch on each GPU, as the log has them."""
    found = re.findall(
        r"(CUDA\d), .*weights (\S+) (\w+), scratch (\S+) (\w+)", khipu(*load(name, *flags), env=env).stderr
    )
    return {gpu: (float(a) * UNITS[a_unit], float(b) * UNITS[b_unit]) for gpu, a, a_unit, b, b_unit in found}


def weights(khipu, name, *flags, env=None):
    return [pair[0] for pair in shares(khipu, name, *flags, env=env).values()]


SPLITS = {
    "some layers": ["-ngl", 2],
    "experts on the CPU": [*ALL_LAYERS, "-cmoe"],
    "memory on the CPU": [*ALL_LAYERS, "-nkvo"],
    "by pattern": ["-ngl", 0, "-ot", r"embd|ffn_up|attn_q\.=CUDA0"],
    "two GPUs": ["-ngl", 3, "-ts", "1,2", "-ot", "ffn_down=CUDA0"],
}


@pytest.mark.parametrize("split", [*list(SPLITS)[:-1], pytest.param("two GPUs", marks=emulated)])
@pytest.mark.parametrize("name", ["qwen35moe", "gemma3n", "deepseek41"])
def test_a_split_model_matches_transformers_with_the_same_bits_for_any_chunks(khipu, name, split):
    khipu.environment |= TWO if split == "two GPUs" else {}
    assert_matches(khipu, name, widened(khipu, gguf_of(name)), *SPLITS[split])
    ids = ids_of(name)[:20]
    whole, cut = (logits(khipu, gguf_of(name), ids, *SPLITS[split], "-ub", chunk, "-t", 2) for chunk in (512, 7))
    assert whole.tobytes() == cut.tobytes()


def test_no_gpu_is_used_unless_a_flag_asks(khipu):
    for flags in ([], ["-ngl", 0], ["-cmoe"], [*ALL_LAYERS, "-dev", "none"]):
        assert shares(khipu, "llama", *flags) == {}
    assert "3 of 3 layers" in khipu(*load("llama", "-dev", "CUDA0")).stderr
    assert "3 of 3 layers" in khipu(*load("llama"), env={"LLAMA_ARG_N_GPU_LAYERS": "all"}).stderr


@emulated
def test_layers_are_counted_and_split_as_in_llama_cpp(khipu):
    """The output is the first to go, and GPU i gets the layers whose place is within its share."""
    output, one, two = (weights(khipu, "llama", "-ngl", count)[0] for count in (1, 2, 3))
    assert output == pytest.approx(301 * 64 * 4, rel=0.01) and two - one == pytest.approx(one - output, rel=0.01)
    layer = one - output
    for flags, expected in [
        (["-ts", "1,2"], [layer, one]),
        (["-ts", "2/1"], [2 * layer, output]),
        (["-ts", "0,1"], [0, two]),
        (["-sm", "none", "-mg", 1], [two]),
    ]:
        assert weights(khipu, "llama", *ALL_LAYERS, *flags, env=TWO) == pytest.approx(expected, rel=0.01)
    assert list(shares(khipu, "llama", "-dev", "CUDA1", env=TWO)) == ["CUDA1"]


def test_experts_can_stay_on_the_cpu(khipu):
    flags = [[], ["-ncmoe", 1], ["-cmoe"], ["-ot", "_exps=CPU"]]
    everything, some, none, by_pattern = (weights(khipu, "qwen3moe", "-dev", "CUDA0", *more)[0] for more in flags)
    assert everything > some > none == by_pattern


@emulated
def test_auto_takes_what_fits_and_experts_leave_first(khipu):
    needed = sum(shares(khipu, "qwen3moe", *ALL_LAYERS)["CUDA0"]) / 1024
    chosen = []
    for size in range(int(needed * 1.4), 0, -16):
        log = khipu(*load("qwen3moe", "-ngl", "auto"), env=sized(size)).stderr
        layers, experts = re.search(r"(\d) of 3 layers on the GPU(?:.* first (\d))?", log).groups("0")
        chosen.append((int(layers), int(experts)))
    assert list(dict.fromkeys(chosen)) == [(3, 0), (3, 1), (3, 2), (2, 2), (1, 2), (0, 2)]


@emulated
def test_each_gpu_has_a_limit_of_its_own(khipu):
    log = khipu(*load("llama", *ALL_LAYERS, "-fitt", "1000,900"), env=TWO).stderr
    assert list(map(float, re.findall(r"up to (\S+) MiB", log))) == pytest.approx([24, 124], abs=1)


@emulated
def test_running_out_of_memory_is_an_error_with_a_remedy(khipu):
    assert re.search(r"CUDA0 has room for .* -ngl", khipu.error(*load("llama", *ALL_LAYERS), env=sized(100)))
    size = int(sum(shares(khipu, "llama", *ALL_LAYERS)["CUDA0"]) / 1024) + 400
    long_text = ["--ids", ",".join("1" * 2000), "-c", 2000]
    message = khipu.error(*load("llama", *ALL_LAYERS, *F32_CACHE, *long_text), env=sized(size))
    assert re.search(r"CUDA0 is out of memory.* -ngl", message)


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["-dev", "Vulkan0"], 'no device "Vulkan0"'),
        (["-dev", "CUDA0,CUDA0"], "named twice"),
        ([*ALL_LAYERS, "-sm", "none", "-mg", 99], "number 99"),
        (["-ot", "ffn=CUDA99"], '"CUDA99", which is neither'),
        (["-ot", "ffn(=CPU"], "-ot ffn(=CPU: "),
        (["-ot", "ffn"], "PATTERN=DEVICE"),
        (["-ts", "1,-1"], "share from 0"),
        (["-ngl", "many"], "many"),
    ],
)
def test_a_mistake_is_named(khipu, flags, cause):
    assert cause in khipu.error(*load("llama", *flags))


def test_devices_are_listed_and_named_by_bench(khipu):
    name = re.search(r"CUDA0: (.*) \(\d+ MiB, \d+ MiB free\)", khipu("run", "--list-devices").stdout)[1]
    flags = ["-m", gguf_of("llama"), "-p", 4, "-n", 0, "-r", 1, "-ngl", "0,2,99", "-dev", "CUDA0", "-o", "json"]
    cpu, split, gpu = json.loads(khipu("bench", *flags).stdout)
    assert (cpu["backends"], gpu["backends"], gpu["gpu_info"], gpu["n_gpu_layers"]) == ("CPU", "CUDA", name, 99)
    assert "peak_int8_gops" in cpu and "limit_share" not in split and "peak_f16_gops" in gpu


def test_a_library_of_another_build_is_refused(khipu):
    log = khipu(*load("llama", *ALL_LAYERS), env={"KHIPU_CUDA_LIBRARY": "libm.so.6"}).stderr
    assert "runs on the CPU: libm.so.6 is not the CUDA library of this build" in log
