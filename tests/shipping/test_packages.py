"""The packages, unpacked away from the checkout. The wheel needs a build of its own, so it is left out."""

import json
import os
import subprocess

import pytest
from conftest import ROOT
from tiny_models import MODELS

MODEL = MODELS / "llama" / "model.gguf"
GRAMMAR = "root ::= [A-Z]{20}"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(ROOT / "scripts" / "package", "deb", "npm", env=os.environ | {"DIST": str(folder)})
    run("dpkg-deb", "--extract", next(folder.glob("*.deb")), folder)
    return folder


@pytest.fixture
def reply(khipu):
    return khipu("run", "-m", MODEL, "-p", "Hello", "-st", "--temp", 0, "--grammar", GRAMMAR).stdout


def test_the_debian_package_answers_and_names_what_it_needs(dist, reply):
    program, package = dist / "usr/bin/khipu", next(dist.glob("*.deb"))
    assert run(program, "run", "-m", MODEL, "-p", "Hello", "-st", "--temp", 0, "--grammar", GRAMMAR) == reply
    assert run(program, "--version").split() == ["khipu", run("dpkg-deb", "--field", package, "Version").strip()]
    needs = run("dpkg-deb", "--field", package, "Depends")
    assert all(name in needs for name in ("libc6", "libcurl", "libfmt", "libpcre2", "libsqlite3"))
    assert (dist / "usr/include/khipu.h").exists() and list(dist.glob("usr/lib/**/khipu.pc"))
    assert not list(dist.glob("usr/**/*.node"))


def test_the_npm_package_answers_with_its_own_libraries(dist, reply, tmp_path):
    package = tmp_path / "node_modules" / "khipu"
    package.mkdir(parents=True)
    run("tar", "-xf", next(dist.glob("*.tgz")), "-C", package, "--strip-components", 1)
    options = {"messages": [{"role": "user", "content": "Hello"}], "temperature": 0, "grammar": GRAMMAR}
    code = f"""import {{ loadModel }} from "khipu";
        console.log((await (await loadModel({{ model: "{MODEL}" }})).completion({json.dumps(options)})).text);"""
    assert run("node", "--input-type=module", "-e", code, cwd=tmp_path) == reply
    found = [line.split()[0] for line in run("ldd", package / "khipu.node").splitlines() if str(package) in line]
    assert {name.split(".")[0] for name in found} >= {"libkhipu", "libfmt", "libpcre2-8", "libutf8proc", "libxxhash"}


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
@pytest.mark.parametrize(
    "line, expected", [("khipu se", {"serve", "selftest"}), ("khipu serve --models-d", {"--models-dir"})]
)
def test_a_shell_completes_commands_and_flags(dist, shell, line, expected):
    share, words = dist / "usr/share", line.split()
    scripts = {
        "bash": f"source {share}/bash-completion/completions/khipu; COMP_WORDS=({line}); COMP_CWORD={len(words) - 1}; "
        '_khipu khipu; printf "%s\\n" "${COMPREPLY[@]}"',
        "zsh": f"compadd() {{ print -l -- ${{(M)@:#$PREFIX*}} }}; words=({line}); CURRENT={len(words)}; "
        f"PREFIX={words[-1]}; source {share}/zsh/vendor-completions/_khipu",
        "fish": f"source {share}/fish/vendor_completions.d/khipu.fish; complete -C '{line}'",
    }
    variables = {"PATH": f"{dist}/usr/bin:/usr/bin:/bin", "HOME": str(dist)}
    offered = run(shell, "-c", scripts[shell], env=variables).splitlines()
    assert {each.split("\t")[0] for each in offered} == expected
