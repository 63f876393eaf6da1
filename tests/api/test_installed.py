"""The library as it is installed, and the examples built against it."""

import os
import re
import subprocess
import sys

import pytest
from c_api import KINDS, LIBRARY, build_setting
from c_header import FUNCTIONS
from conftest import BINARY, ROOT
from tiny_models import MODELS

SANITIZERS = build_setting("KHIPU_SANITIZE")
C_FLAGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"] + [f"-fsanitize={SANITIZERS}"] * bool(SANITIZERS)


def run(*command, **variables):
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after the installation, as a package would be."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BINARY.parent, "--component", "library", "--prefix", folder / "staged")
    return (folder / "staged").rename(folder / "moved")


@pytest.fixture(scope="module")
def examples(prefix):
    build, flags = prefix.with_name("examples"), " ".join(C_FLAGS)
    run("cmake", "-S", ROOT / "examples", "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", CFLAGS=flags)
    run("cmake", "--build", build)
    return build


def test_the_library_exports_the_header_and_nothing_else():
    symbols = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", LIBRARY).stdout.split()
    assert sorted(symbols) == sorted(FUNCTIONS)
    dynamic = run("readelf", "--dynamic", LIBRARY).stdout
    assert "soname: [libkhipu.so.1]" in dynamic and not re.search("curl|ssl|crypto|edit", dynamic)


def test_the_program_is_built_without_the_library():
    assert "src/api" not in run("ninja", "-C", BINARY.parent, "-t", "commands", "khipu").stdout


def test_the_chat_example_builds_with_pkg_config_and_answers_as_the_program_does(khipu, prefix, tmp_path):
    folder = next(prefix.glob("**/pkgconfig"))
    flags = run("pkg-config", "--cflags", "--libs", "khipu", PKG_CONFIG_PATH=str(folder)).stdout.split()
    version = run("pkg-config", "--modversion", "khipu", PKG_CONFIG_PATH=str(folder)).stdout.strip()
    assert version in khipu("--version").stdout
    run("cc", *C_FLAGS, ROOT / "examples" / "chat.c", *flags, f"-Wl,-rpath,{folder.parent}", "-o", tmp_path / "chat")
    model = MODELS / "llama" / "model.gguf"
    reply = run(tmp_path / "chat", model, '[{"role": "user", "content": "Hello"}]').stdout
    assert len(reply) > 9 and reply == khipu("run", "-m", model, "-p", "Hello", "-st", "--temp", 0, "-n", 200).stdout


@pytest.mark.parametrize("kind", ["plain", "hybrid"])
def test_the_branches_example_builds_with_cmake_and_reuses_its_prompt(examples, kind, tmp_path):
    command = [examples / "branches", MODELS / KINDS[kind] / "model.gguf", tmp_path / "state", "Once upon a time"]
    cold, warm = run(*command), run(*command)
    assert "reused 0 of" in cold.stderr and re.fullmatch(r"reused ([1-9]\d*) of \1 tokens\n", warm.stderr)
    assert cold.stdout == warm.stdout and len(set(re.split(r"^[123]: ", cold.stdout, flags=re.M)[1:])) == 3


@pytest.mark.skipif("address" not in SANITIZERS, reason="they have run in this process")
def test_the_other_tests_under_the_sanitizer():
    """Its runtime must be the first library in a process, and needs the C++ one to be there for exceptions."""
    compiler = build_setting("CMAKE_CXX_COMPILER")
    preload = " ".join(
        run(compiler, f"-print-file-name={name}").stdout.strip() for name in ("libasan.so", "libstdc++.so")
    )
    command = [sys.executable, "-m", "pytest", "-q", os.path.dirname(__file__), "--ignore", __file__]
    run(*command, LD_PRELOAD=preload, ASAN_OPTIONS="detect_leaks=0")
