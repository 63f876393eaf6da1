"""include/khipu.h as ctypes declarations, so that the tests call what the header says."""

import ctypes
import re

from conftest import ROOT

CODE = re.sub(r"/\*.*?\*/", "", (ROOT / "include" / "khipu.h").read_text(), flags=re.S)
CODE = " ".join(re.sub(r"^#.*", "", CODE, flags=re.M).split())


def declarations(text, separator):
    """(type, name) for each of "const char* path, size_t size"."""
    return [tuple(item.strip().rsplit(" ", 1)) for item in text.split(separator) if item.strip() not in ("", "void")]


CONSTANTS = {name: int(value) for name, value in re.findall(r"KHIPU_(\w+) = (-?\d+)", CODE)}
ALIASES = {name: base for base, name in re.findall(r"typedef (\w+) (khipu_\w+);", CODE)}
CALLBACKS = {
    name: (result, declarations(parameters, ","))
    for result, name, parameters in re.findall(r"typedef (\w+) \(\*(\w+)\)\((.*?)\);", CODE)
}
FIELDS = {name: declarations(body, ";") for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", CODE)}
FUNCTIONS = {
    name: (result, declarations(parameters, ","))
    for result, name, parameters in re.findall(r"((?:const )?[\w*]+) (khipu_\w+)\((.*?)\);", CODE)
}


def ctype(name):
    name = ALIASES.get(name, name)
    if name == "const char*":
        return ctypes.c_char_p
    if name.endswith("*") or name in CALLBACKS:
        return ctypes.c_void_p
    return None if name == "void" else getattr(ctypes, "c_" + (name if name == "size_t" else name.removesuffix("_t")))


def signature(result, parameters):
    return [ctype(result), *(ctype(kind) for kind, _ in parameters)]


STRUCTS = {
    name: type(name, (ctypes.Structure,), {"_fields_": [(field, ctype(kind)) for kind, field in fields]})
    for name, fields in FIELDS.items()
}


def binary_interface():
    """A line for each fact that a compiled program depends on."""
    callables = (CALLBACKS | FUNCTIONS).items()
    return [
        *(f"KHIPU_{name} = {value}" for name, value in CONSTANTS.items()),
        *(f"{name} is {base}" for name, base in ALIASES.items()),
        *(
            f"{name}.{field} is {kind} at {getattr(STRUCTS[name], field).offset}"
            for name, fields in FIELDS.items()
            for kind, field in fields
        ),
        *(f"{result} {name}({', '.join(kind for kind, _ in parameters)})" for name, (result, parameters) in callables),
    ]


if __name__ == "__main__":
    print("\n".join(binary_interface()))
