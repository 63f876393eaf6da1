"""`khipu serve` as a process on a loopback port of its own choosing."""

import http.client
import json
import re
import socket
import subprocess
import time
from contextlib import closing
from pathlib import Path

import openai
import requests
from prometheus_client.parser import text_string_to_metric_families


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.005)
    return value


class Server:
    """It shares the cache folder of `khipu`, which outlives it."""

    count = 0

    def __init__(self, khipu, arguments, env=None, command=None):
        Server.count += 1
        self.khipu, self.env = khipu, env
        self.command = [*(command or khipu.command("serve")), "--port", "0", "-t", "1", *map(str, arguments)]
        self.log_path = khipu.cache.with_name(f"server{Server.count}.log")
        self.start()

    def start(self):
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(self.command, env=self.khipu.variables(self.env), stdout=log, stderr=log)

        def address():
            assert self.process.poll() is None, self.log()
            return re.search(r"listening on http://\S+:(\d+)(\S*)\n", self.log())

        port, prefix = wait_until(address).groups()
        self.port, self.url = int(port), f"http://127.0.0.1:{port}{prefix}"
        self.http = requests.Session()
        self.http.trust_env = False
        self.openai = self.client()

    def client(self, key="none"):
        plain = openai.DefaultHttpxClient(
            trust_env=False, verify=False
        )  # loading certificates takes longer than a test
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0, timeout=120, http_client=plain)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def log(self):
        return self.log_path.read_text(errors="replace")

    def get(self, route, **options):
        return self.http.get(self.url + route, timeout=120, **options)

    def send(self, route, body=None, **options):
        return self.http.post(self.url + route, json=body, timeout=120, **options)

    def post(self, route, **body):
        answer = self.send(route, body)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def events(self, route, **body):
        answer = self.send(route, body | {"stream": True})
        assert answer.headers["content-type"] == "text/event-stream", answer.text
        lines = answer.content.decode().split("\n")
        return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]

    def begin(self, route, **body):
        """A connection on which the request has been sent. Closing it hangs up."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request("POST", route, json.dumps(body))
        return closing(connection)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def metrics(self):
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return {":".join([one.name.split(":")[1], *one.labels.values()]): one.value for one in samples}

    def memory(self, field):
        """Bytes, from the system's account of the process."""
        return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) << 10


def refusal(answer, status=400):
    assert answer.status_code == status, answer.text
    error = answer.json()["error"]
    assert error["code"] == status
    return error["message"]
