"""Requests through an engine. Plain decoding on a context is the reference."""

import ctypes
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from c_api import (
    C,
    Context,
    Engine,
    Model,
    Sampler,
    assert_goes_on_as,
    assert_same,
    batch,
    callback,
    every_kind,
    fails,
    filled,
    reported,
    some_tokens,
    status_of,
    struct,
    texts,
)


def plain_reply(model, prompt, count):
    context, sampler, reply = Context(model), Sampler(model, temperature=0, ignore_eos=True), []
    for _ in range(count):
        reply.append(sampler.sample(context.feed(reply[-1:] or prompt)[-1]))
    return reply


@every_kind
def test_replies_from_many_threads_equal_plain_decoding_and_share_their_opening(kind):
    model = Model(kind)
    engine, prompts = Engine(model, max_running=3), [[*some_tokens(200), first, 7, 8] for first in range(6)]
    with ThreadPoolExecutor(6) as pool:
        ends = list(pool.map(lambda prompt: engine.submit(prompt, max_tokens=9).finish(), prompts))
    assert [end.tokens for end in ends] == [plain_reply(model, prompt, 9) for prompt in prompts]
    assert {end.end for end in ends} == {C.END_LIMIT}
    assert sum(end.computed_tokens for end in ends) <= 2 * 200 + 6 * 3  # the first may have passed the fork


def test_a_chat_resumes_at_the_message_that_changed_also_in_another_engine(tmp_path):
    model, disk = Model("hybrid"), {"disk_bytes": 1 << 30, "cache_folder": tmp_path}
    chat = [{"role": role, "content": role * 12} for role in ["system", "user", "assistant", "user"]]
    engine = Engine(model, **disk)
    assert engine.submit(chat, prompt_only=True).finish().miss == C.MISS_NEW
    engine.free()
    chat[2]["content"] = "Another."
    engine, diskless = Engine(model, **disk), Engine(model)
    end = engine.submit(chat, max_tokens=1).finish()
    assert (end.miss, end.changed_message) == (C.MISS_CHANGED, 2) and end.reused_tokens > 80
    assert diskless.submit(chat, max_tokens=1).finish().miss == C.MISS_NEW


def test_owners_and_no_reuse_keep_a_prompt_from_the_cache():
    engine, prompt = Engine(Model("llama")), some_tokens(50)
    fields = [{}, {}, {"owner": 9}, {"no_reuse": True}]
    assert [engine.submit(prompt, max_tokens=1, **more).finish().reused_tokens for more in fields] == [0, 49, 0, 0]


def test_a_reply_that_nobody_reads_holds_no_other_up_and_can_be_cancelled():
    engine = Engine(Model("recurrent"), {"context_length": 1 << 20}, max_running=1)
    unread = engine.submit([5])
    assert engine.submit([6], max_tokens=2).finish().generated_tokens == 2
    status_of("reply_cancel", unread)
    assert unread.finish().end == unread.next().end == C.END_CANCELLED


def test_freeing_the_engine_ends_its_replies():
    engine = Engine(Model("recurrent"), {"context_length": 1 << 20})
    reply = engine.submit([5])
    engine.free()
    assert reply.finish().end == C.END_CANCELLED


def test_grammars_schemas_and_stop_strings_shape_the_answer():
    engine = Engine(Model("llama"))
    end = engine.submit([5], grammar='root ::= "one, two"', stop_strings=texts([", "]), stop_count=1).finish()
    assert (end.answer, end.end) == ("one", C.END_STOP_STRING)
    end = engine.submit([5], json_schema='{"const": [1]}', sampler=None).finish()
    assert (json.loads(end.answer), end.end) == ([1], C.END_TOKEN)
    with fails("REFUSED", "no token can be chosen"):
        engine.submit([5], grammar='root ::= "a"').finish()


def test_what_cannot_work_is_refused_at_once():
    model = Model("llama")
    with fails("CONTEXT_FULL", "513 tokens"):
        Engine(model).submit([5] * 513)
    with fails("OUT_OF_MEMORY", "needs .* of memory"):
        Engine(model, {"context_length": 1 << 20}, memory_limit=8 << 20).submit([5] * 500_000)
    with fails("INVALID_ARGUMENT", "too small"):
        Engine(model, memory_limit=1000)
    with fails("INVALID_ARGUMENT", "999"):
        Engine(model).submit([999])


def test_a_reply_wakes_its_caller_until_it_is_freed():
    engine, woken = Engine(Model("recurrent"), {"context_length": 1 << 20}), threading.Semaphore(0)
    wake = callback("wake", lambda _: woken.release())
    reply = engine.submit([5], wake=wake)
    assert woken.acquire(timeout=60) and reply.next(0).kind != C.EVENT_NONE
    reply.free()
    while woken.acquire(blocking=False):
        pass
    engine.free()  # which ends the reply
    assert not woken.acquire(blocking=False)


def test_an_engine_embeds_as_a_context_does_and_tells_the_size_first():
    model, both = Model("llama"), [some_tokens(9), some_tokens(4, seed=1)]
    engine, context = Engine(model, embeds=True, pooling=C.POOLING_MEAN), Context(model)
    info = reported("engine_info", "engine_get_info", engine)
    assert (info.pooling, info.embedding_width, info.context_length, info.gpu_count) == (C.POOLING_MEAN, 64, 512, 0)
    inputs = struct("embedding_inputs", count=2, tokens=np.int32(sum(both, [])), lengths=np.uint64([9, 4]))
    count, values = ctypes.c_size_t(), np.zeros(128, np.float32)
    assert status_of("engine_embed", engine, inputs, 2, None, 0, count) == C.BUFFER_TOO_SMALL and count.value == 128
    engine.engine_embed(inputs, 2, values, 128, count)
    context.embed(batch(sum(both, []), sequences=[0] * 9 + [1] * 4), C.POOLING_MEAN, 2)
    assert_same(values.reshape(2, 64), context.outputs("embedding", [0, 1]))
    with fails("REFUSED", "`embeds`"):
        Engine(model).engine_embed(inputs, 2, values, 128, count)


@every_kind
def test_an_engine_s_saved_text_opens_in_a_context_and_in_another_engine(kind, tmp_path):
    model, tokens, file = Model(kind), some_tokens(90), tmp_path / "state"
    Engine(model).engine_save_file(0, np.int32(tokens), len(tokens), file)
    context, engine = Context(model), Engine(model)
    context.state_restore_file(0, C.STATE_WHOLE, file)
    assert_goes_on_as(context, 0, tokens, kind)
    assert filled(list, "engine_restore_file", engine, 7, file) == tokens
    assert [engine.submit([*tokens, 5], max_tokens=1, owner=owner).finish().reused_tokens for owner in (7, 0)] == [
        90,
        0,
    ]
    with fails("FILE_ERROR", "absent"):
        filled(list, "engine_restore_file", engine, 0, tmp_path / "absent")
