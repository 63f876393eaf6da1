"""A server with no model of its own loads those that requests name."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from chats import CAPITALS, KINDS, letters, say, tiny
from mock_hub import REPOSITORY
from serving import refusal, wait_until
from tiny_models import MODELS


@pytest.fixture
def folder(tmp_path):
    for kind, name in KINDS.items():
        (tmp_path / f"{kind}.gguf").symlink_to(MODELS / name / "model.gguf")
    return tmp_path


def statuses(server):
    return {model["id"]: model["status"]["value"] for model in server.get("/models").json()["data"]}


def loaded(server):
    return {name for name, status in statuses(server).items() if status == "loaded"}


def ask(server, model, text="A", **fields):
    body = {"messages": [say("user", text)], "max_tokens": 6, "seed": 1, "logit_bias": CAPITALS, "logprobs": True}
    return server.post("/v1/chat/completions", model=model, **body | fields)


def test_files_folders_checkpoints_and_imports_are_listed_and_served(khipu, serve, folder):
    (folder / "boxed").mkdir()
    for name in (
        "boxed/weights.gguf",
        "boxed/mmproj-F16.gguf",
        "mmproj.gguf",
        "split-00002-of-00002.gguf",
        "notes.txt",
    ):
        shutil.copy(MODELS / "llama" / "model.gguf", folder / name)
    shutil.copytree(MODELS / "llama" / "hf", folder / "checkpoint")
    server = serve("--models-dir", folder)
    assert statuses(server) == dict.fromkeys([*KINDS, "boxed", "checkpoint"], "unloaded")
    assert [model.id for model in server.openai.models.list()] == list(statuses(server))
    assert ask(server, "boxed")["choices"] == ask(server, "full")["choices"]
    assert ask(server, "checkpoint")["model"] == "checkpoint"
    assert ask(serve(), "checkpoint:Q8_0")["choices"] == ask(server, "checkpoint")["choices"]
    assert server.get("/props").json()["role"] == "router"
    assert server.get("/props?model=window").json()["model_alias"] == "window"
    assert server.get("/health").json() == {"status": "ok"}


def test_a_download_is_served_by_its_name_without_the_network(khipu, serve, hub):
    hub.files["model-Q8_0.gguf"] = (MODELS / "llama" / "model.gguf").read_bytes()
    khipu("tokenize", "-hf", REPOSITORY, "-p", "a")
    server = serve(env={"HF_ENDPOINT": "http://127.0.0.1:1"})
    assert ask(server, f"{REPOSITORY}:Q8_0")["usage"]["completion_tokens"] == 6


def test_the_least_recently_used_leaves_and_its_chats_resume_from_the_disk(serve, folder):
    server, text = serve("--models-dir", folder, "--models-max", 2), letters(0, 300)
    first = {model: ask(server, model, text) for model in ("full", "hybrid", "full", "window")}
    assert loaded(server) == {"full", "window"}
    for model in ("hybrid", "full", "window"):
        again = ask(server, model, text)
        assert again["timings"]["prompt_n"] == 1 and again["choices"] == first[model]["choices"]
    assert server.log().count("unloaded") == 4


def test_a_crowd_for_more_models_than_fit_waits_and_gets_each_model_s_own_answers(serve, folder):
    expected = {kind: ask(serve(*tiny(kind), "--cache-disk", 0), "any")["choices"] for kind in KINDS}
    server, asked = serve("--models-dir", folder, "--models-max", 1, "-c", 65536), list(KINDS) * 8
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(lambda kind: ask(server, kind)["choices"], asked)) == [expected[kind] for kind in asked]
    assert len(loaded(server)) == 1


def test_a_model_stays_until_its_stream_ends(serve, folder):
    server = serve("--models-dir", folder, "--models-max", 1, "-c", 1 << 20)
    with ThreadPoolExecutor(1) as pool:
        with server.begin("/completion", model="recurrent", prompt="A", ignore_eos=True, stream=True) as stream:
            answer = stream.getresponse()
            waiting = pool.submit(ask, server, "full")
            wait_until(lambda: statuses(server)["full"] == "loading")
            assert len(answer.read(50_000)) == 50_000 and not waiting.done()
            answer.close()
        assert waiting.result()["model"] == "full" and loaded(server) == {"full"}


def test_models_are_loaded_and_unloaded_by_hand(serve, folder):
    server = serve("--models-dir", folder, "--no-models-autoload")
    assert "not loaded" in refusal(server.send("/tokenize", {"model": "full", "content": "A"}))
    assert server.post("/models/load", model="full") == {"success": True}
    assert server.post("/tokenize", model="full", content="A")["tokens"]
    assert "already" in refusal(server.send("/models/load", {"model": "full"}))
    assert server.post("/tokenize?autoload=true", model="window", content="A")["tokens"]
    assert server.post("/models/unload", model="full") == {"success": True}
    wait_until(lambda: loaded(server) == {"window"})
    assert "not running" in refusal(server.send("/models/unload", {"model": "full"}))


def test_a_wrong_name_or_a_broken_file_fails_only_its_own_requests(serve, folder):
    (folder / "broken.gguf").write_bytes(b"GGUF")
    server = serve("--models-dir", folder)
    assert "missing" in refusal(server.send("/completion", {"prompt": "A"}))
    for name in ("absent", "../full", str(folder / "full.gguf")):
        assert "not found" in refusal(server.send("/completion", {"prompt": "A", "model": name}))
    assert "not found" in refusal(server.send("/models/load", {"model": "absent"}), 404)
    assert "broken.gguf" in refusal(server.send("/completion", {"prompt": "A", "model": "broken"}), 500)
    assert server.get("/models").json()["data"][0]["status"] == {"value": "unloaded", "failed": True}
    assert "`prompt`" in refusal(server.send("/completion", {"model": "full"}))
    assert ask(server, "full")["usage"]["completion_tokens"] == 6


def test_without_the_key_nothing_is_loaded(serve, folder):
    server = serve("--models-dir", folder, "--api-key", "secret")
    for route in ("/models/load", "/completion"):
        refusal(server.send(route, {"model": "full", "prompt": "A"}), 401)
    refusal(server.get("/props?model=full"), 401)
    refusal(server.get("/?model=full"), 404)
    assert loaded(server) == set()


def test_the_models_share_the_memory_limit(serve, folder):
    server = serve("--models-dir", folder, "--models-max", 2, "--memory", "400M")
    ask(server, "full")
    assert re.search(r"memory limit 200(\.0*)? MiB", server.log())


@contextmanager
def streaming(server, model):
    """An endless answer, which goes on for as long as the block lasts."""
    with (
        server.begin("/completion", model=model, prompt="A", ignore_eos=True, stream=True) as stream,
        stream.getresponse(),
    ):
        yield


@pytest.fixture
def endless(serve, folder):
    (folder / "twin.gguf").symlink_to(folder / "recurrent.gguf")
    return lambda most: serve("--models-dir", folder, "--models-max", most, "-c", 1 << 20, "-t", 1)


def test_the_model_that_is_to_make_room_takes_no_requests_until_it_has(endless):
    server = endless(2)
    with ThreadPoolExecutor(2) as pool, ExitStack() as first, ExitStack() as second:
        first.enter_context(streaming(server, "recurrent"))
        second.enter_context(streaming(server, "recurrent"))
        with streaming(server, "twin"):
            waiting = pool.submit(ask, server, "full")
            wait_until(lambda: statuses(server)["full"] == "loading")
            first.close()
            wait_until(lambda: "the client left" in server.log())
            late = pool.submit(ask, server, "recurrent")
            assert ask(server, "twin")["model"] == "twin" and not late.done()
            second.close()
            assert [waiting.result()["model"], late.result()["model"]] == ["full", "recurrent"]


def test_a_model_that_is_slow_to_leave_holds_up_only_its_own_requests(endless):
    server = endless(4)
    with streaming(server, "recurrent"):
        server.post("/models/unload", model="recurrent")
        with server.begin("/tokenize", model="recurrent", content="A"):
            assert [ask(server, name)["model"] for name in ("full", "window")] == ["full", "window"]


def test_a_model_is_not_loading_once_its_only_client_has_left(endless):
    server = endless(1)
    with streaming(server, "recurrent"):
        with server.begin("/tokenize", model="full", content="A"):
            wait_until(lambda: statuses(server)["full"] == "loading")
        wait_until(lambda: statuses(server)["full"] == "unloaded")


@pytest.mark.parametrize("header", ["Transfer-Encoding: chunked", "Content-Length: 1000"])
def test_routes_that_need_no_key_wait_for_no_body(serve, folder, header):
    with serve("--models-dir", folder, "--api-key", "secret").connect() as connection:
        connection.sendall(f"GET /health HTTP/1.1\r\nHost: localhost\r\n{header}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 400"
