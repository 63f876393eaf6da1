"""A folder's sources cannot include a header of another folder on their own floor or above it."""

import json
import re
import shlex
import subprocess

import pytest
from conftest import BINARY, ROOT

LEVELS = {
    path.parent.name: int(re.search(r"LEVEL (\d+)", path.read_text())[1]) for path in ROOT.glob("src/*/CMakeLists.txt")
}


def compile_command(folder):
    """As the build compiles the folder's first source file, without the input and output."""
    commands = json.loads((BINARY.parent / "compile_commands.json").read_text())
    words = shlex.split(next(entry["command"] for entry in commands if f"/khipu_{folder}.dir/" in entry["command"]))
    return [*words[: words.index("-o")], "-DKHIPU_LINT"]  # without the headers that are precompiled


def finds_header(command, folder):
    header = min((ROOT / "src" / folder).glob("*.h")).name
    source = f'#if !__has_include("{folder}/{header}")\n#error not found\n#endif\n'
    run = subprocess.run([*command, "-fsyntax-only", "-xc++", "-"], input=source, text=True, capture_output=True)
    assert run.returncode == 0 or "not found" in run.stderr, run.stderr
    return run.returncode == 0


@pytest.mark.parametrize("folder", sorted(LEVELS))
def test_upward_include_does_not_compile(folder):
    command = compile_command(folder)
    assert finds_header(command, folder) and finds_header(command, "base")
    forbidden = [other for other, level in LEVELS.items() if other != folder and level >= LEVELS[folder]]
    assert [other for other in forbidden if finds_header(command, other)] == []


def test_only_the_models_floor_asks_which_architecture_runs():
    """Commands may print the name, which they take from the file."""
    sources = [path for path in (ROOT / "src").rglob("*.cpp") if not path.stem.endswith(("_test", "_fuzz"))]
    texts = {path.relative_to(ROOT / "src"): path.read_text() for path in sources}
    asking = [path for path, text in texts.items() if '"general.architecture"' in text or '["model_type"]' in text]
    assert {path.parts[0] for path in asking} - {"cli"} == {"models"}
