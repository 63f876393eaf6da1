"""The manual's examples run as they are printed, on tiny stand-ins for their models. bindings/node tests its page's."""

import os
import re
import shlex
import subprocess

import pytest
from conftest import BINARY, FIXTURES, ROOT
from mock_hub import REPOSITORY
from tiny_models import ADAPTERS, MODELS

# The commands of performance.md are the method of its figures, and take hours.
PAGES = [ROOT / "README.md", *sorted(set((ROOT / "docs").glob("*.md")) - {ROOT / "docs" / "performance.md"})]
LLAMA, ENCODERS = MODELS / "llama", FIXTURES / "encoders"
FILES = {
    **dict.fromkeys(["model", "f16", "q4", "large", "small", "model-f16", "models/small"], LLAMA / "model.gguf"),
    **dict.fromkeys(["style", "sql"], ADAPTERS / "llama" / "adapter.gguf"),
    **dict.fromkeys(["dream", "llada"], FIXTURES / "diffusion" / "dream" / "model.gguf"),
    "qwen3": MODELS / "qwen3" / "model.gguf",
    "flan-t5-small": ENCODERS / "t5" / "model.gguf",
}
CHECKPOINTS = {"MiniLM-L6-v2": ENCODERS / "bert", "ms-marco": ENCODERS / "bert-reranker", "t5": ENCODERS / "t5"}
HUB_NAME = re.compile(r"(?<=-hf )[\w.-]+/[\w.-]+|USER/REPO")


def blocks_of(page):
    return re.findall(r"(?s:```(\w*)\n(.*?)```)|\n\n((?:    .*\n)+)", page.read_text())


def commands_of(page):
    lines = [line for _, fenced, indented in blocks_of(page) for line in (fenced or indented).splitlines()]
    found = (re.match(r"\s*(?:\$ )?(?:build/)?((?:khipu|curl) .*?)\s*(?:  # .*)?$", line) for line in lines)
    # The selftest needs a GPU, and tests/cuda runs it.
    return [match[1] for match in found if match and not re.search(r"\[OPTIONS|selftest", match[1])]


def repository_for(command):
    if "-GGUF" in command or " rm " in command:
        names = ["tiny-Q4_K_M.gguf", "tiny-Q5_K_M.gguf", "folder/exact-name.gguf"]
        return dict.fromkeys(names, (LLAMA / "model.gguf").read_bytes())
    folder = [LLAMA, *(own for name, own in CHECKPOINTS.items() if name in command)][-1] / "hf"
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("page", list(filter(commands_of, PAGES)), ids=lambda page: page.name)
def test_a_page_s_commands_work(khipu, serve, hub, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    for name, source in FILES.items():
        (tmp_path / f"{name}.gguf").write_bytes(source.read_bytes())
    (tmp_path / "SmolLM2-135M-Instruct").symlink_to(LLAMA / "hf")
    for name in ("lines", "sentences", "documents", "text"):
        (tmp_path / f"{name}.txt").write_text("the cat sat on a mat\n" * (150 if name == "text" else 2))
    khipu.environment |= {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "LLAMA_ARG_N_PREDICT": 4, "no_proxy": "*"}
    server = None
    for printed in commands_of(page):
        command = HUB_NAME.sub(REPOSITORY, printed).replace("8774", "87")
        if "mtp" in command:
            command = re.sub(r"-m \S+", f"-m {FIXTURES / 'drafts' / 'qwen35' / 'hf'}", command)
        hub.files = repository_for(printed)
        if " rm " in command:
            khipu("tokenize", "-hf", f"{REPOSITORY}:Q4_K_M", "-p", "a")
            command = command.replace("PATH", khipu("models").stdout.split()[-1])
        if command.startswith("khipu serve"):
            server = serve(*shlex.split(command)[2:])
            continue
        if command.startswith("curl"):
            command = f"{command.replace('localhost:8080', f'localhost:{server.port}')} --fail-with-body"
        done = subprocess.run(["bash", "-c", command], env=khipu.variables(), input=b"Hello\n", capture_output=True)
        assert done.returncode == 0, (printed, done.stdout[-500:], done.stderr[-500:])


def test_the_c_examples_compile():
    """tests/api runs the whole programs in examples/."""
    given = "khipu_model* model, khipu_engine* engine, khipu_reply* reply, khipu_context* context, const char* messages"
    given += ", const khipu_token* tokens, size_t count, size_t tokens_in_common"
    examples = [code for page in PAGES for language, code, _ in blocks_of(page) if language == "c"]
    functions = "".join(f"void example{index}({given}) {{\n{code}}}\n" for index, code in enumerate(examples))
    command = ["cc", "-std=c99", "-Wall", "-Werror", "-fsyntax-only", f"-I{ROOT / 'include'}", "-xc", "-"]
    assert len(examples) > 1
    subprocess.run(command, input=f"#include <khipu.h>\n#include <stdio.h>\n{functions}".encode(), check=True)


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "docs" / "performance.md", ROOT / "CONTRIBUTING.md"], ids=lambda p: p.name
)
def test_every_link_leads_somewhere(page):
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
                path,
                heading,
            )
