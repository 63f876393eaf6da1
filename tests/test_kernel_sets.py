"""Code that is compiled for wide instructions must run only once the CPU is known to have them.

An inline function that a kernel calls and the compiler does not inline becomes a weak symbol. The linker keeps one copy
of it for the whole program, and if that is the AVX-512 one, older CPUs crash wherever it is called.
"""

import re
import subprocess

import pytest
from conftest import BINARY

pytestmark = pytest.mark.parametrize("name", ["avx2", "avxvnni", "avx512bw", "avx512"])


def symbols(name, tool=("nm",)):
    objects = sorted(BINARY.parent.glob(f"src/compute/CMakeFiles/kernels_{name}.dir/**/*.o"))
    if not objects:
        pytest.skip("the program is not in an x86-64 build folder")
    listing = subprocess.check_output([*tool, "--demangle", *objects], text=True)
    if "__asan_" in listing:
        pytest.skip("a sanitizer build inlines little, and is for the machine that made it")
    return listing


def test_a_kernel_set_exports_only_functions_of_its_own(name):
    functions = set(re.findall(r"^\w+ [TW] (.*)", symbols(name), re.MULTILINE))
    assert f"khipu::cpu::{name}::kernels()" in functions
    assert {function for function in functions if f"khipu::cpu::{name}::" not in function} == set()


def test_a_kernel_set_runs_nothing_at_start_up(name):
    assert "_GLOBAL__sub_I_" not in symbols(name)


def test_the_compiler_keeps_the_prefetches_of_each_kernel_that_reads_weights(name):
    """Without them decoding is a third slower, and still right."""
    functions = symbols(name, ("objdump", "--disassemble", "--no-show-raw-insn")).split("\n\n")
    readers = [code for code in functions if re.match(r".*(BlockKernel<[^<]*anonymous.*::run|make_panels<)", code)]
    assert len(readers) > 2 * 23  # two for each quantised type
    assert [code.partition("\n")[0] for code in readers if "prefetcht1" not in code] == []
