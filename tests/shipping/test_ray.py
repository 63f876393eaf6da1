"""Two replicas on a local Ray cluster, beside one plain server. Each has a cache that only it can see."""

import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
import requests
from chats import CAPITALS, ask, bits, computed, letters, say, tiny
from conftest import BINARY, ROOT, Khipu
from serving import wait_until

FLAGS = [*map(str, tiny("hybrid")), "--cache-disk", "0", "--metrics", "--seed", "5"]
LONG = {"model": "any", "max_tokens": 6000, "logit_bias": CAPITALS, "stream": True}


class Cluster:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url, self.log = f"http://127.0.0.1:{port}", folder / "ray.log"
        command = [
            ROOT / ".venv-ray/bin/python",
            ROOT / "deploy/ray/khipu_ray.py",
            "--khipu",
            BINARY,
            "--port",
            str(port),
        ]
        variables = Khipu(folder).variables({"RAY_DEDUP_LOGS": 0})
        with self.log.open("wb") as log:
            self.process = subprocess.Popen([*command, *FLAGS], stdout=log, stderr=log, env=variables)
        self.http = requests.Session()
        self.http.trust_env = False
        plain = openai.DefaultHttpxClient(trust_env=False)
        self.openai = openai.OpenAI(base_url=f"{self.url}/v1", api_key="none", max_retries=0, http_client=plain)
        wait_until(lambda: self.process.poll() is not None or "khipu is listening" in self.log.read_text(), 180)
        assert self.process.poll() is None, self.log.read_text()

    def logged(self, text):
        return self.log.read_text().count(text)

    def servers(self):
        """The process ids of those that answer."""
        return {server_of(self.http.get(f"{self.url}/health").headers) for _ in range(30)}

    def running(self, session):
        text = self.http.get(f"{self.url}/metrics", headers={"x-session-id": session}).text
        return float(
            next(line for line in text.splitlines() if line.startswith("llamacpp:requests_processing")).split()[1]
        )


def server_of(headers):
    return int(headers["x-khipu-replica"].split(":")[-1])


def status_of(process):
    """Its state and its parent's id."""
    try:
        state, parent = Path(f"/proc/{process}/stat").read_text().rsplit(")", 1)[1].split()[:2]
    except OSError:
        return "Z", 0
    return state, int(parent)


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("ray"))
    yield cluster
    servers = cluster.servers()
    cluster.process.terminate()
    assert cluster.process.wait(120) == 0, cluster.log.read_text()
    wait_until(lambda: all(status_of(server)[0] == "Z" for server in servers))


@pytest.fixture
def cluster(started):
    wait_until(lambda: len(started.servers()) == 2, 120)
    return started


def hold_chats(server, name, turns, between=lambda turn: None):
    """Twelve chats with one system prompt take their turns together. Gives all the replies."""
    chats, replies = [[say("system", letters(name, 600))] for _ in range(12)], []
    for turn in range(turns):
        between(turn)
        for index, chat in enumerate(chats):
            chat.append(say("user", letters(f"{name} {index} {turn}", 100)))
        with ThreadPoolExecutor(12) as pool:
            replies += pool.map(lambda chat: ask(server, chat), chats)
        for chat, reply in zip(chats, replies[-12:], strict=True):
            chat.append(say("assistant", reply.choices[0].message.content))
    return replies


def test_interleaved_chats_cost_little_more_than_on_one_server(cluster, serve):
    alone, shared = (hold_chats(server, "plain", 5) for server in (serve(*FLAGS), cluster))
    assert list(map(bits, shared)) == list(map(bits, alone))
    ratio = sum(map(computed, shared)) / sum(map(computed, alone))
    print(f"computed {ratio:.3f} times the tokens")
    assert ratio <= 1.2


def test_chats_go_on_unchanged_when_a_replica_is_killed(cluster, serve):
    replica = status_of(min(cluster.servers()))[1]
    shared = hold_chats(cluster, "killed", 3, lambda turn: turn == 1 and os.kill(replica, signal.SIGKILL))
    assert list(map(bits, shared)) == list(map(bits, hold_chats(serve(*FLAGS), "killed", 3)))


@pytest.mark.parametrize(("victim", "seed"), [("replica", 7), ("server", None)])
def test_a_stream_goes_on_unchanged_when_its_replica_dies(cluster, serve, victim, seed):
    request = LONG | {"messages": [say("user", victim)], "seed": seed}
    failures = cluster.logged("attempt 1 at")
    stream = cluster.openai.chat.completions.create(**request)
    chunks, server = [next(stream) for _ in range(5)], server_of(stream.response.headers)
    os.kill(server if victim == "server" else status_of(server)[1], signal.SIGKILL)
    chunks += stream
    expected = serve(*FLAGS).openai.chat.completions.create(**request)
    assert [chunk.choices for chunk in chunks] == [chunk.choices for chunk in expected]
    assert len({chunk.id for chunk in chunks}) == 1
    wait_until(lambda: cluster.logged("attempt 1 at") > failures)


@pytest.mark.parametrize("stream", [True, False])
def test_a_client_that_hangs_up_stops_its_work(cluster, stream):
    body = LONG | {"messages": [say("user", "A")], "max_tokens": 65000, "stream": stream}
    request = requests.Request("POST", f"{cluster.url}/v1/chat/completions", {"x-session-id": "a"}, json=body).prepare()
    hang_ups = cluster.logged("the client left")
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    with socket.create_connection(("127.0.0.1", int(cluster.url.split(":")[-1]))) as connection:
        connection.sendall(f"POST {request.path_url} HTTP/1.1\r\nHost: localhost\r\n{head}\r\n".encode() + request.body)
        wait_until(lambda: cluster.running("a") == 1)
    wait_until(lambda: cluster.running("a") == 0)
    wait_until(lambda: cluster.logged("the client left") > hang_ups)


def test_refusals_and_the_guard_pass_through(cluster):
    url = f"{cluster.url}/v1/chat/completions"
    for body in (b"{", b"[" * 100_000, b'{"messages": [5], "stream": true}'):
        assert cluster.http.post(url, data=body).json()["error"]["code"] == 400
    assert cluster.http.post(url, data=b" " * (33 << 20)).status_code == 413
    assert cluster.http.get(f"{cluster.url}/props", headers={"Origin": "https://example.org"}).status_code == 403
