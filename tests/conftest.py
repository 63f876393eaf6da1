"""Runs the program as its users do. KHIPU names the binary; the default is build/khipu."""

import os
import subprocess
from pathlib import Path

import pytest
from mock_hub import MockHub
from serving import Server

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
BINARY = Path(os.environ.get("KHIPU", ROOT / "build" / "khipu")).resolve()

# Settings of whoever runs the tests that would change what the program does. KHIPU_ISA passes, to test a kernel set.
SETTINGS = ("LLAMA_", "HF_", "HUGGING", "MODEL_ENDPOINT", "KHIPU_CACHE", "KHIPU_MEMORY", "KHIPU_ALLOW", "XDG_")


class Khipu:
    """khipu("tokenize", "-m", path) gives the finished process, and requires status 0 unless check=False.

    `env` adds to `environment`; a value of None removes a variable. Other keywords go to subprocess.run.
    """

    def __init__(self, home):
        self.binary = BINARY
        self.cache = home / "khipu"
        self.hub_cache = home / "huggingface" / "hub"
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(SETTINGS) and not name.lower().endswith("_proxy")
        } | {
            "HOME": str(home),
            "KHIPU_CACHE": str(self.cache),
            "HF_HOME": str(self.hub_cache.parent),
            "HF_HUB_OFFLINE": "1",
            "KHIPU_CUDA_LIBRARY": str(home / "no-gpu.so"),
        }

    def __call__(self, *arguments, check=True, env=None, **options):
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120}
        if options.get("text", True):
            defaults |= {"encoding": "utf-8", "errors": "replace"}
        if options.get("input") is None:
            defaults["stdin"] = subprocess.DEVNULL
        run = subprocess.run(self.command(*arguments), env=self.variables(env), **defaults | options)
        assert run.returncode >= 0, f"killed by signal {-run.returncode}:\n{run.stderr}"
        assert not check or run.returncode == 0, f"status {run.returncode}:\n{run.stderr}"
        return run

    def error(self, *arguments, **options):
        """The message of a command that must fail with status 1."""
        run = self(*arguments, check=False, **options)
        assert run.returncode == 1, f"status {run.returncode}:\n{run.stderr}"
        last_line = run.stderr.splitlines()[-1]
        assert last_line.startswith("error: "), run.stderr
        return last_line

    def command(self, *arguments):
        return [self.binary, *(word if isinstance(word, bytes) else str(word) for word in arguments)]

    def variables(self, changes=None):
        return {name: str(value) for name, value in (self.environment | (changes or {})).items() if value is not None}


@pytest.fixture
def khipu(tmp_path_factory):
    """The program, with a home folder and caches of this test's own."""
    return Khipu(tmp_path_factory.mktemp("home"))


@pytest.fixture
def serve(khipu):
    """serve(*flags) starts a server. One that still runs at the end must stop cleanly, which the sanitizers check."""
    started = []

    def start(*arguments, **options):
        started.append(Server(khipu, arguments, **options))
        return started[-1]

    yield start
    try:
        for server in started:
            if server.process.returncode is None:
                server.stop()
    finally:
        for server in started:
            server.kill()


@pytest.fixture
def hub(khipu):
    """An empty mock of Hugging Face's hub, which `khipu` downloads from."""
    mock = MockHub()
    khipu.environment |= {"HF_ENDPOINT": mock.url, "HF_HUB_OFFLINE": "0"}
    yield mock
    mock.close()
