"""The configuration file of docs/ray.md works, with this machine's sizes in place of a cluster's."""

import re
import signal
import socket
import subprocess

import requests
from conftest import BINARY, ROOT
from serving import wait_until
from tiny_models import MODELS


def test_the_manual_s_configuration_serves_with_its_flags(khipu, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tmp_path / "keys").write_text("secret\n")
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/ray.md").read_text(), re.S)[1]
    for printed, own in {
        "0.0.0.0, port: 8080": f"127.0.0.1, port: {port}",
        "/models/model.gguf": f"{MODELS / 'llama/model.gguf'} --api-prefix /x",
        "/etc/khipu/keys": f"{tmp_path / 'keys'}",
        "threads: 16, replicas: 4": f"threads: 1, replicas: 1, khipu: {BINARY}",
    }.items():
        assert printed in text
        text = text.replace(printed, own)
    (tmp_path / "khipu.yaml").write_text(text)
    log = tmp_path / "ray.log"
    command = [ROOT / ".venv-ray/bin/serve", "run", "--working-dir", "deploy/ray", tmp_path / "khipu.yaml"]
    variables = khipu.variables({"RAY_USAGE_STATS_ENABLED": 0})
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=ROOT, stdout=output, stderr=output, env=variables)
    http = requests.Session()
    http.trust_env = False

    def status(key):
        try:
            headers = {"Authorization": f"Bearer {key}"}
            return http.post(f"http://127.0.0.1:{port}/x/tokenize", json={"content": "A"}, headers=headers).status_code
        except requests.ConnectionError:
            assert process.poll() is None, log.read_text()

    try:
        wait_until(lambda: status("secret") == 200, 180)
        assert status("wrong") == 401
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(120)
