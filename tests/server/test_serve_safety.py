"""Keys, browsers, limits, bad requests, and start-up."""

import http.client
import json
import resource
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress

import openai
import pytest
import requests
from chats import ask, say, tiny
from conftest import Khipu
from serving import Server, refusal, wait_until

CHAT = "/v1/chat/completions"
HELLO = {"messages": [say("user", "Hello")], "max_tokens": 1}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    started = Server(Khipu(tmp_path_factory.mktemp("home")), [*tiny("full"), "--memory", "64M", "-to", 1])
    yield started
    started.stop()


def exchange(server, *pieces):
    with server.connect() as client:
        for piece in pieces:
            client.sendall(piece)
        answer = http.client.HTTPResponse(client)
        answer.begin()
        return answer.status, answer.read()


def test_keys(serve, tmp_path):
    (tmp_path / "keys").write_bytes(b"\xef\xbb\xbf# ours\r\ntwo \r\n\r\n")
    server = serve(*tiny("full"), "--api-key-file", tmp_path / "keys", env={"LLAMA_API_KEY": "one"})
    assert ask(server, HELLO["messages"], server.client("one")).choices
    assert server.get("/props", headers={"X-Api-Key": "two"}).ok and server.get("/health").ok
    for key in ["on", "oneone", "# ours", "ONE"]:
        with pytest.raises(openai.AuthenticationError):
            ask(server, HELLO["messages"], server.client(key))
    assert refusal(server.get("/slots", headers={"Authorization": "Bearer "}), 401)
    slots = [server.get("/slots", headers={"X-Api-Key": key}).json()[0] for key in ("one", "two")]
    assert ["params" in slot for slot in slots] == [True, False]
    asked = {"Origin": "https://page.example", "Access-Control-Request-Headers": "authorization"}
    allowed = server.http.options(server.url + CHAT, headers=asked).headers
    assert [allowed[f"Access-Control-Allow-{name}"] for name in ("Origin", "Headers")] == list(asked.values())


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "page.example", "Origin": "http://page.example"}, 403),
        ({"Host": "127.0.0.1.page.example"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "host.docker.internal:9"}, 200),
    ],
)
def test_a_server_without_a_key_keeps_web_pages_out(server, headers, status):
    answer = server.send(CHAT, HELLO, headers=headers)
    assert answer.status_code == status and "Access-Control-Allow-Origin" not in answer.headers


def test_flags_let_named_pages_and_hosts_in(serve):
    server = serve(*tiny("full"), "--cors-origins", "https://page.example,localhost", "--allow-host", "llm.example")
    origins = ["https://page.example", "http://localhost:3000", "https://page.example.org", "http://localhost.example"]
    assert [server.get("/props", headers={"Origin": origin}).status_code for origin in origins] == [200, 200, 403, 403]
    assert server.get("/props", headers={"Host": "LLM.example:80"}).ok


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"messages": []}, "`messages` is empty"),
        ({"messages": [{"content": "a"}]}, "`messages[0].role` is required"),
        ({"messages": [say("user", [{"type": "image_url", "image_url": {"url": "data:,"}}])]}, "reads only text"),
        ({"messages": [say("user", [{"type": "text", "text": 1}])]}, "`messages[0].content[0].text` must be a string"),
        ({"max_tokens": 1.5}, "whole number"),
        ({"n": 0}, "`n` must be at least 1"),
        ({"temperature": "warm"}, "`temperature` must be a number"),
        ({"stop": ["a" * 2000]}, "`stop`"),
        ({"logit_bias": {"301": 1}}, "from 0 to 300"),
        ({"samplers": ["best"]}, "unknown sampler"),
        ({"grammar": "root ::= ("}, "`grammar`"),
        ({"logprobs": True, "top_logprobs": 10**6}, "at most 1000"),
        ({"metadata": json.loads("[" * 200 + "]" * 200)}, "limit of 100 levels"),
        ({"metadata": [0] * 100_000}, "JSON values"),
    ],
)
def test_a_bad_field_is_named(server, fields, cause):
    assert cause in refusal(server.send(CHAT, HELLO | fields))


def test_no_value_in_any_field_is_a_server_error(server):
    names = "messages prompt n seed stop logit_bias samplers response_format json_schema grammar tools stream_options"
    names += " chat_template_kwargs top_k temperature dry_multiplier mirostat logprobs n_probs id_slot response_fields"
    names += " reasoning_effort continue_final_message dry_sequence_breakers min_p repeat_penalty content tokens"
    values = [None, True, -1, 0, 1e308, -(2**63), 2**64, "", "é", [], [[]], [None], [{}], {}, {"type": 1}, [[1, None]]]
    for route in (CHAT, "/completion", "/tokenize"):
        for name in names.split():
            for value in values:
                answer = server.send(route, HELLO | {"prompt": "a", name: value})
                assert answer.status_code in (200, 400), (route, name, value, answer.text)


def test_bodies_in_chunks_after_a_continue_or_in_a_pipeline(server):
    body = b'{"content": "AB"}'
    head = b"POST /tokenize HTTP/1.1\r\nHost: localhost\r\n"
    assert server.http.post(server.url + "/tokenize", data=iter([body[:5], b"", body[5:]])).json() == {
        "tokens": [32, 33]
    }
    with server.connect() as client:
        client.sendall(head + b"Expect: 100-continue\r\nContent-Length: 17\r\n\r\n")
        assert client.recv(99).startswith(b"HTTP/1.1 100")
        client.sendall(body + b"GET /health HTTP/1.0\r\n\r\n")
        answers = client.makefile("rb").read()
    assert answers.index(b"[32,33]") < answers.index(b'"ok"')


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"POST /tokenize HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", 413),
        (
            b"POST /tokenize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + b"10000\r\n%s\r\n" % bytes(65536) * 20,
            413,
        ),
        (b"GET /health HTTP/1.1\r\nA: " + b"a" * 20_000, 431),
        (b"POST /tokenize HTTP/1.1\r\nContent-Length: 9\r\n\r\n{", 408),
        (b"GET /hea", 408),
        (b"\x16\x03\x01\x02\x00\r\n\r\n", 400),
        (b"GET /tokenize HTTP/1.1\r\n\r\n", 405),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_what_breaks_the_limits_of_http_gets_an_error(server, request_bytes, status):
    found, body = exchange(server, request_bytes)
    assert found == status == json.loads(body)["error"]["code"]
    assert server.post(CHAT, **HELLO)


def test_connections_and_the_queue_have_limits(serve):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    server = serve(*tiny("full"), "-np", 1, "--metrics")
    with ExitStack() as stack:
        for _ in range(2):
            stack.enter_context(server.begin("/completion", prompt=["A"] * 1024, ignore_eos=True))
        wait_until(lambda: server.metrics()["requests_deferred"] == 2047)
        assert "waiting already" in refusal(server.send("/completion", {"prompt": ["A", "B"]}), 503)
        for _ in range(1000):
            stack.enter_context(server.connect())
        assert exchange(server)[0] == 503
    wait_until(lambda: server.metrics()["requests_deferred"] == 0)


def test_a_link_named_llama_server_takes_its_flags_and_variables(khipu, serve, tmp_path):
    (tmp_path / "llama-server").symlink_to(khipu.binary)
    env = {"LLAMA_ARG_MODEL": tiny("full")[1], "LLAMA_ARG_CTX_SIZE": 77, "LLAMA_ARG_N_PARALLEL": 2}
    flags = ["-fa", "on", "--cache_reuse", 256, "--no-webui", "--api-prefix", "/llm/", "--host", "0.0.0.0"]
    server = serve(*flags, env=env, command=[tmp_path / "llama-server"])
    properties = server.get("/props").json()
    assert (properties["total_slots"], properties["default_generation_settings"]["n_ctx"]) == (2, 77)
    for words in ["-fa has no effect", "--cache-reuse has no effect", "has no key"]:
        assert words in server.log()
    assert server.url.endswith("/llm")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--ssl-key-file", "key"], "TLS"),
        (["--mmproj", "file"], "only text"),
        (["--lora", "no-adapter"], "no-adapter"),
        (["--api-key", ""], "no key"),
        (["--memory", "1M"], "too small"),
        (["--memory", "6 cows"], "expected a size"),
        (["--cache-disk", "-1"], "expected a size"),
        (["--slot-save-path", "/no/such"], "not a folder"),
    ],
)
def test_what_cannot_be_served_stops_the_start(khipu, flags, cause):
    assert cause in khipu.error("serve", *tiny("full"), "--port", 0, *flags)


def test_a_port_in_use_is_named(khipu, server):
    assert f"port {server.port}" in khipu.error("serve", *tiny("full"), "--port", server.port)


def test_routes_answer_503_while_the_model_loads_and_a_signal_then_exits_0(khipu):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    session = requests.Session()
    session.trust_env = False

    def health():
        with suppress(requests.ConnectionError):
            return [session.get(f"http://127.0.0.1:{port}/health")]

    silent_hub = socket.create_server(("127.0.0.1", 0))
    env = khipu.variables({"HF_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}", "HF_HUB_OFFLINE": "0"})
    with silent_hub, subprocess.Popen(khipu.command("serve", "-hf", "a/b", "--port", port), env=env) as process:
        try:
            assert refusal(wait_until(health)[0], 503) == "Loading model"
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(10) == 0
