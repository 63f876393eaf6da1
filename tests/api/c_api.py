"""libkhipu.so through ctypes, with as little in between as will keep the tests short."""

import contextlib
import ctypes
import functools
import json
import os
import re
from types import SimpleNamespace

import numpy as np
import pytest
from c_header import CALLBACKS, CONSTANTS, FUNCTIONS, STRUCTS, signature
from conftest import BINARY
from tiny_models import MODELS

C = SimpleNamespace(**CONSTANTS)
ALL = C.ALL_SEQUENCES
LIBRARY = BINARY.parent / "libkhipu.so"
F32 = {"key_type": "f32", "value_type": "f32"}

# A decoder for each kind of memory.
KINDS = {"plain": "llama", "window": "gemma3", "recurrent": "mamba2", "hybrid": "qwen35", "latent": "deepseek2"}
every_kind = pytest.mark.parametrize("kind", KINDS)
with_state = pytest.mark.parametrize("kind", ["recurrent", "hybrid"])


def build_setting(name):
    return re.search(rf"^{name}:\w+=(.*)", (BINARY.parent / "CMakeCache.txt").read_text(), re.M)[1]


@functools.cache
def library():
    if "address" in build_setting("KHIPU_SANITIZE") and "asan" not in os.environ.get("LD_PRELOAD", ""):
        pytest.skip("test_installed.py runs this in a process that has the sanitizer")
    loaded = ctypes.CDLL(str(LIBRARY))
    for name, declared in FUNCTIONS.items():
        function = getattr(loaded, name)
        function.restype, *function.argtypes = signature(*declared)
    return loaded


class Failed(Exception):
    def __init__(self, status):
        self.status = library().khipu_status_name(status).decode().removeprefix("KHIPU_")
        super().__init__(library().khipu_last_error().decode(errors="replace"))


@contextlib.contextmanager
def fails(status, message=None):
    with pytest.raises(Failed, match=message) as caught:
        yield
    assert caught.value.status == status, caught.value


def argument(value):
    if isinstance(value, str | os.PathLike):
        return os.fsencode(value)
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    if isinstance(value, ctypes.Structure | ctypes.Array | ctypes._SimpleCData):
        return ctypes.addressof(value)
    if isinstance(value, ctypes._CFuncPtr):
        return ctypes.cast(value, ctypes.c_void_p).value
    return value.handle if isinstance(value, Handle) else value


def status_of(name, *values):
    return getattr(library(), f"khipu_{name}")(*map(argument, values))


def call(name, *values):
    if (status := status_of(name, *values)) != C.OK:
        raise Failed(status)


def result(kind, name, *values):
    """Of a call whose last parameter points to it."""
    out = kind()
    call(name, *values, out)
    return out.value


def filled(kind, name, *values):
    """The result of a call that ends with a buffer, its capacity and a count."""
    count = ctypes.c_size_t()
    if (status := status_of(name, *values, None, 0, count)) not in (C.OK, C.BUFFER_TOO_SMALL):
        raise Failed(status)
    buffer = np.full(count.value + (kind is str), 85, np.int32 if kind is list else np.uint8)
    call(name, *values, buffer, len(buffer), count)
    if kind is str:
        assert buffer[-1] == 0
        return buffer[:-1].tobytes().decode()
    return buffer.tolist() if kind is list else buffer.tobytes()


def struct(name, **fields):
    made = STRUCTS[f"khipu_{name}"]()
    made.struct_size = ctypes.sizeof(made)
    return changed(made, **fields)


def changed(made, **fields):
    made.alive = [getattr(made, "alive", None), fields]
    for field, value in fields.items():
        assert hasattr(made, field), field
        setattr(made, field, argument(value))
    return made


def reported(kind, name, *values):
    out = struct(kind)
    call(name, *values, out)
    return out


def callback(name, function):
    return ctypes.CFUNCTYPE(*signature(*CALLBACKS[f"khipu_{name}_callback"]))(function)


def texts(items):
    return (ctypes.c_char_p * len(items))(*(item.encode() for item in items))


def batch(tokens=None, abort=None, **fields):
    types = {"embeddings": np.float32, "outputs": np.uint8, "segments": np.uint8}
    types |= dict.fromkeys(["tokens", "sequences", "positions"], np.int32)
    fields = {name: value for name, value in (fields | {"tokens": tokens}).items() if value is not None}
    arrays = {name: np.array(value, types[name]) for name, value in fields.items() if name in types}
    count = max(map(len, arrays.values()), default=0)
    arrays = {
        name: np.full(count, array) if len(array) == 1 and array.ndim == 1 else array for name, array in arrays.items()
    }
    if abort:
        fields["abort_callback"] = callback("abort", lambda _: abort())
    return struct("batch", **{"count": count} | fields | arrays)


class Handle:
    """handle.sequence_copy(0, 1, -1, -1) is khipu_sequence_copy(handle, 0, 1, -1, -1)."""

    handle = None

    def __getattr__(self, name):
        if f"khipu_{name}" not in FUNCTIONS:
            raise AttributeError(name)
        return functools.partial(call, name, self)

    def free(self):
        if self.handle:
            status_of(f"{type(self).__name__.lower()}_free", self)
        self.handle = None

    __del__ = free


class Model(Handle):
    def __init__(self, name, overrides=(), **options):
        """`name` is a kind of memory, a fixture's name or a path."""
        path = MODELS / KINDS.get(name, name) / "model.gguf" if isinstance(name, str) else name
        chosen = struct("model_options", overrides=texts(overrides), override_count=len(overrides), **options)
        self.handle = result(ctypes.c_void_p, "model_load", path, chosen)

    def info(self):
        return reported("model_info", "model_get_info", self)

    def tokens(self, text, flags=0):
        return filled(list, "tokenize", self, text, len(text.encode()), flags)

    def measure(self, **options):
        return reported("memory", "context_measure", self, context_options(**options), 0)


def context_options(**options):
    return struct("context_options", **{"threads": 1, "context_length": 512} | options)


class Context(Handle):
    def __init__(self, model, **options):
        model = model if isinstance(model, Model) else Model(model)
        self.handle = result(ctypes.c_void_p, "context_create", model, context_options(**options))

    def info(self):
        return reported("context_info", "context_get_info", self)

    def memory(self):
        return reported("memory", "context_memory", self, 0)

    def output(self, what, index):
        values, count = ctypes.c_void_p(), ctypes.c_size_t()
        call(f"get_{what}", self, index, values, count)
        return np.frombuffer(ctypes.string_at(values, 4 * count.value), np.float32)

    def outputs(self, what, indices):
        return np.array([self.output(what, index) for index in indices])

    def feed(self, tokens, sequence=0, **fields):
        """The logits of every token."""
        self.decode(batch(tokens, sequences=[sequence], outputs=[1], **fields))
        return self.outputs("logits", range(len(tokens)))

    def tokens(self, sequence=0):
        return filled(list, "sequence_tokens", self, sequence)

    def ids(self):
        return filled(list, "sequence_list", self)

    def bounds(self, sequence=0):
        lowest, highest = ctypes.c_int32(), ctypes.c_int32()
        self.sequence_positions(sequence, lowest, highest)
        return lowest.value, highest.value

    def resumable(self, limit, sequence=0):
        return result(ctypes.c_size_t, "sequence_resumable", self, sequence, limit)

    def rewind(self, limit, sequence=0):
        return result(ctypes.c_size_t, "sequence_rewind", self, sequence, limit)

    def save(self, sequence=ALL, part=C.STATE_WHOLE):
        return filled(bytes, "state_save", self, sequence, part)

    def restore(self, state, sequence=ALL, part=C.STATE_WHOLE):
        return result(ctypes.c_size_t, "state_restore", self, sequence, part, state, len(state))

    def everything(self):
        """All that a caller can see of it, but for the memory that it holds."""
        marks = {id: {self.resumable(n, id) for n in range(len(self.tokens(id)) + 1)} for id in self.ids()}
        outputs = [self.output("hidden", -1).tobytes()] if self.memory().outputs else []
        return self.save(), marks, outputs, self.memory().outputs

    @contextlib.contextmanager
    def refuses(self, status, message=None):
        """The call fails so, and changes nothing."""
        before = self.everything(), self.memory().sequences
        with fails(status, message):
            yield
        assert (self.everything(), self.memory().sequences) == before


class Sampler(Handle):
    def __init__(self, model, **options):
        chosen = changed(reported("sampler_options", "sampler_defaults", model), **options)
        self.handle = result(ctypes.c_void_p, "sampler_create", model, chosen)

    def sample(self, logits):
        return result(ctypes.c_int32, "sampler_sample", self, np.array(logits, np.float32), len(logits))

    def clone(self):
        clone = Sampler.__new__(Sampler)
        clone.handle = result(ctypes.c_void_p, "sampler_clone", self)
        return clone


class Engine(Handle):
    def __init__(self, model, context=None, **options):
        chosen = struct("engine_options", context=context_options(**context or {}), **options)
        self.model, self.handle = model, result(ctypes.c_void_p, "engine_create", model, chosen)

    def submit(self, prompt, **fields):
        """`prompt` is tokens, or a chat's messages. The reply is greedy, and ends only at its limit."""
        if isinstance(prompt[0], dict):
            fields["chat"] = struct("chat", messages_json=json.dumps(prompt).encode())
        else:
            fields |= {"tokens": np.array(prompt, np.int32), "token_count": len(prompt)}
        greedy = changed(reported("sampler_options", "sampler_defaults", self.model), temperature=0, ignore_eos=True)
        reply = Reply()
        reply.handle = result(ctypes.c_void_p, "engine_submit", self, struct("request", **{"sampler": greedy} | fields))
        return reply


class Reply(Handle):
    def next(self, milliseconds=-1):
        return reported("event", "reply_next", self, milliseconds)

    def finish(self):
        """The last event, with the `tokens` and the `answer` from here on."""
        tokens, answer = [], b""
        while True:
            event = self.next()
            tokens += [event.token] * (event.kind == C.EVENT_TOKEN)
            answer += ctypes.string_at(event.text, event.text_length)
            if event.kind == C.EVENT_END:
                event.tokens, event.answer = tokens, answer.decode()
                return event


def some_tokens(count, seed=0):
    return np.random.default_rng(seed).integers(5, 60, count).tolist()


def assert_same(left, right):
    assert left.shape == right.shape and left.tobytes() == right.tobytes()


def assert_goes_on_as(context, sequence, tokens, kind):
    """The sequence holds these tokens, and its next logits are those of a cold reading. It is not changed."""
    assert context.tokens(sequence) == tokens
    probe, scratch_id = [7, 8, 9], 999
    context.sequence_copy(sequence, scratch_id, 0, -1)
    assert_same(context.feed(probe, scratch_id), Context(kind).feed(tokens + probe)[len(tokens) :])
    context.sequence_remove(scratch_id, 0, -1)
