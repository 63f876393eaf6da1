"""What holds for every call: arguments, structs, handles, errors and the log."""

import ctypes
import itertools
import resource
import threading

import numpy as np
import pytest
from c_api import (
    C,
    Context,
    Engine,
    Model,
    Sampler,
    assert_same,
    batch,
    call,
    callback,
    context_options,
    fails,
    library,
    result,
    some_tokens,
    status_of,
    struct,
)
from c_header import CODE, FIELDS, FUNCTIONS, STRUCTS, binary_interface
from conftest import FIXTURES, ROOT
from test_sizing import process_bytes, unsanitized
from tiny_models import MODELS

CHECKED = [name.removeprefix("khipu_") for name, (returned, _) in FUNCTIONS.items() if returned == "khipu_status"]
MAY_BE_NULL = {"options", "used", "lowest", "highest", "callback", "data"}


def test_the_binary_interface_only_grows():
    """To add to it: PYTHONPATH=tests python tests/api/c_header.py > tests/fixtures/c_interface.txt"""
    released = (FIXTURES / "c_interface.txt").read_text().splitlines()
    assert set(released) - set(binary_interface()) == set(), "this would break programs that are already built"
    assert released == binary_interface()


@pytest.mark.parametrize("name", STRUCTS)
def test_a_struct_starts_with_its_size_and_ends_with_no_padding_that_could_hide_a_field(name):
    last = getattr(STRUCTS[name], FIELDS[name][-1][1])
    assert FIELDS[name][0] == ("size_t", "struct_size") and last.offset + last.size == ctypes.sizeof(STRUCTS[name])


def test_the_manual_names_every_call():
    manual = (ROOT / "docs" / "c-api.md").read_text()
    assert [name for name in FUNCTIONS if f"`{name}`" not in manual and f"{name}(" not in manual] == []


def test_every_status_has_its_name():
    block = CODE[CODE.index("KHIPU_OK") :].split("}")[0]
    for item in block.split(","):
        name, value = item.split("=")
        assert library().khipu_status_name(int(value)).decode() == name.strip()
    assert library().khipu_status_name(-1) == library().khipu_status_name(99) == b"an unknown status"


@pytest.mark.parametrize("name", sorted(set(CHECKED) - {"set_log"}))
def test_each_null_pointer_is_refused(name, tmp_path):
    model = Model("llama")
    context, parameters = Context(model), FUNCTIONS[f"khipu_{name}"][1]
    context.feed([5, 6])
    context.state_save_file(0, 0, tmp_path / "state")
    state = (tmp_path / "state").read_bytes()
    by_type = {"model": model, "context": context, "sampler": Sampler(model), "batch": batch([5])}
    by_type |= {"chat": struct("chat", messages_json='[{"role": "user", "content": "a"}]')}
    by_type["engine"] = Engine(model)
    by_type |= {"reply": by_type["engine"].submit([5], max_tokens=1)}
    by_name = {"path": MODELS / "llama" / "model.gguf" if name == "model_load" else tmp_path / "state"}
    by_name |= {"key": "general.architecture", "role": "eos", "capacity": 9999, "count": 301, "divisor": 1}

    def sound(kind, parameter):
        base = kind.removeprefix("const ").removeprefix("khipu_").removesuffix("*")
        if kind == "const char*":
            return by_name.get(parameter, "a")
        if kind == "const void*":
            return state
        if not kind.endswith("*"):
            return by_name.get(parameter, len(state) if parameter == "size" else int(parameter.endswith("length")))
        if base in by_type:
            return by_type[base]
        return struct(base) if f"khipu_{base}" in STRUCTS else np.zeros(9999, np.int32)

    for index, (kind, parameter) in enumerate(parameters):
        optional = parameter in MAY_BE_NULL and name != "sampler_defaults"
        if not kind.endswith("*") or optional or (parameter == "count" and name.startswith("get_")):
            continue
        values = [None if place == index else sound(*each) for place, each in enumerate(parameters)]
        with context.refuses("INVALID_ARGUMENT", f"`({parameter}|buffer)` is null"):
            call(name, *values)


def test_options_may_be_null_and_null_may_be_freed():
    model = result(ctypes.c_void_p, "model_load", MODELS / "llama" / "model.gguf", None)
    for kind in ("context", "sampler"):
        status_of(f"{kind}_free", result(ctypes.c_void_p, f"{kind}_create", model, None))
    status_of("model_free", model)
    for kind in ("model", "context", "sampler"):
        status_of(f"{kind}_free", None)
    handle = ctypes.c_void_p(8)
    assert status_of("context_create", None, None, handle) == C.INVALID_ARGUMENT and handle.value is None


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, -2) for kind, name in FIELDS["khipu_context_options"] if kind in ("int32_t", "float")),
        *((name, np.nan) for kind, name in FIELDS["khipu_context_options"] if kind == "float"),
        *[("threads", 1025), ("step_tokens", 65537), ("context_length", 2**30 + 1), ("rope_scaling", 4)],
        *[("rope_frequency_base", np.inf), ("key_type", "q4_k"), ("value_type", "")],
    ],
)
def test_a_context_option_out_of_range_is_named(name, value):
    with fails("INVALID_ARGUMENT", "a step must hold" if name == "step_tokens" else f"`{name}` must be"):
        Context("plain", **{name: value})


def test_a_struct_of_an_earlier_version_gets_defaults_and_is_not_overrun():
    model = Model("plain")
    context = Context(model, struct_size=16, context_length=99, step_tokens=-5)
    info = struct("context_info", struct_size=16, threads=-7)
    context.context_get_info(info)
    assert (info.struct_size, info.context_length, info.step_tokens, info.threads) == (16, 99, 512, -7)
    Sampler(model, struct_size=16, repeat_penalty=0)
    for size in (0, 12, 2**40):
        with fails("INVALID_ARGUMENT", f"struct_size of `options` is {size}"):
            Context(model, struct_size=size)


def test_a_struct_of_a_later_version_works_unless_it_uses_a_new_field():
    model, context = Model("plain"), Context("plain")
    later = np.frombuffer(bytes(context_options()) + bytes(8), np.uint64).copy()
    later[0] += 8
    model.context_measure(later, 0, struct("memory"))
    later[-1] = 1
    with fails("INVALID_ARGUMENT", "sets a field that khipu .* does not have"):
        model.context_measure(later, 0, struct("memory"))
    info = np.full(ctypes.sizeof(struct("context_info")) // 8 + 1, 7, np.uint64)
    info[0] = info.nbytes
    context.context_get_info(info)
    assert (info[0], info[-1]) == (info.nbytes, 0)


def test_handles_are_freed_in_any_order():
    tokens = some_tokens(40)
    expected = Context("plain").feed(tokens)
    for order in itertools.permutations(range(3)):
        model = Model("plain")
        handles = [model, Context(model), Sampler(model, temperature=0)]
        for index in order:
            handles[index].free()
            if handles[1].handle:
                handles[1].sequence_clear()
                assert_same(handles[1].feed(tokens), expected)
            if handles[2].handle:
                handles[2].sampler_reset()
                assert handles[2].sample(expected[0]) == expected[0].argmax()


def test_each_thread_has_its_own_last_error():
    seen = []

    def other():
        seen.append(library().khipu_last_error())
        status_of("sampler_reset", None)
        seen.append(library().khipu_last_error())

    status_of("sequence_clear", None)
    thread = threading.Thread(target=other)
    thread.start()
    thread.join()
    assert [*seen, library().khipu_last_error()] == [b"", b"`sampler` is null", b"`context` is null"]


def test_a_long_message_is_cut_between_characters():
    for start in ("", "a"):
        assert status_of("model_load", start + "é" * 9000, None, ctypes.c_void_p()) == C.FILE_ERROR
        assert library().khipu_last_error().decode().endswith("éé")


def test_the_log_goes_to_the_callback_and_back(capfd):
    lines = []
    listener = callback("log", lambda level, line, data: lines.append((level, line, data)))
    try:
        for lowest in (C.LOG_WARNING, C.LOG_ERROR):
            call("set_log", lowest, listener, 1234)
            Context("llama", context_length=9000)
    finally:
        call("set_log", C.LOG_INFO, None, None)
    warning = "the context of 9000 tokens is longer than the 8192 that the model was trained for"
    assert lines == [(C.LOG_WARNING, warning.encode(), 1234)] and capfd.readouterr().err == ""
    Context("llama", context_length=9000)
    assert len(lines) == 1 and capfd.readouterr().err == f"warning: {warning}\n"
    with fails("INVALID_ARGUMENT", "`lowest`"):
        call("set_log", 4, None, None)


@unsanitized
def test_the_system_refusing_memory_is_a_status():
    model = Model("plain")
    context = Context(model, context_length=2**20)
    context.feed([5])
    long, limits = batch([5] * 2**19, outputs=[1]), resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (process_bytes("VmSize") + 2**26, limits[1]))
    try:
        with context.refuses("OUT_OF_MEMORY"):
            context.decode(long)
        with fails("OUT_OF_MEMORY"):
            Context(model, step_tokens=65536)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
