"""A random model's replies stay inside a grammar or a schema, as judged by Python's re and by jsonschema."""

import json
import re

import jsonschema
import pytest
from conftest import FIXTURES

MODEL = FIXTURES / "models/llama/model.gguf"
SAVED = sorted((FIXTURES / "constraints").glob("schema-*"))
REPLIES = 25
TOKENS = json.loads((MODEL.parent / "hf/tokenizer.json").read_text())["model"]["vocab"]


def replies(khipu, *flags):
    """Any token may be drawn, so the walk reaches far corners. Those that end an open-ended part are made likelier."""
    flags += tuple(word for sign in '"@.]},7' for word in ("-l", f"{TOKENS[sign]}+6"))
    free = ["-t", 1, "-s", 1, "-n", 2000, "--top-k", 0, "--top-p", 1, "--min-p", 0, "--temp", 3, *flags]
    run = khipu("run", "-m", MODEL, *free, input="go\n/clear\n" * REPLIES)
    assert "warning" not in run.stderr and "cut at" not in run.stderr
    return run.stdout


def values(khipu, *flags):
    text, found = replies(khipu, *flags), []
    while text:
        value, end = json.JSONDecoder().raw_decode(text)
        assert text[end] == "\n"
        found.append(value)
        text = text[end + 1 :]
    assert len(found) == REPLIES
    return found


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_every_reply_fits_the_schema(khipu, path):
    schema, found = json.loads(path.read_text()), values(khipu, "-jf", path)
    kind = jsonschema.validators.validator_for(schema)
    for value in found:
        kind(schema, format_checker=kind.FORMAT_CHECKER).validate(value)
    assert len(set(map(json.dumps, found))) > 5


def test_a_reply_follows_a_grammar_file_as_windows_saves_it(khipu, tmp_path):
    text = (FIXTURES / "constraints/sums.constraint").read_text()
    (tmp_path / "sums.gbnf").write_text(text, "utf-8-sig", newline="\r\n")
    lines = replies(khipu, "--grammar-file", tmp_path / "sums.gbnf").splitlines()
    term = r"(-?[1-9]\d{0,2}|[α-ω]|π²)"
    assert len(set(lines)) == REPLIES
    for line in lines:
        assert re.fullmatch(rf"{term}( [-+] {term}){{1,3}} = \?", line), line


def test_a_grammar_may_name_tokens(khipu):
    grammar = f'root ::= <[{TOKENS["Z"]}]> <|im_start|> "x" <|im_end|>'
    run = khipu("run", "-m", MODEL, "-p", "go", "--grammar", grammar)
    assert run.stdout == "Zx\n" and "reply: 4 tokens" in run.stderr


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"properties": {"a": {"type": "integer", "multipleOf": 3}}}, "at #/properties/a, multipleOf is not enforced"),
        ({"pattern": "(?=a)b"}, "pattern is not enforced: line 1, column 3"),
        ({"pattern": "a", "maxLength": 3}, "maxLength is not enforced"),
        ({"format": "colour"}, "format is not enforced"),
        ({"oneOf": [{"type": "integer"}, {"minimum": 2}]}, "oneOf is not enforced"),
        ({"enum": [1, 2], "minimum": 2}, "minimum is not enforced"),
        ({"allOf": [{"pattern": "a"}, {"pattern": "b"}]}, "pattern is not enforced"),
    ],
)
def test_what_is_not_enforced_gives_a_warning(khipu, schema, words):
    assert words in khipu("run", "-m", MODEL, "-p", "go", "-n", 5, "-j", json.dumps(schema)).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--grammar", 'root ::= "a"\n  item'], "--grammar: line 2, column 3: the rule item is not defined"),
        (["--grammar", 'start ::= "a"'], "no rule named root"),
        (["--grammar", 'root ::= "a'], "expected the string's closing"),
        (["--grammar", 'root ::= list\nlist ::= "a"? list "b" | "c"'], "the rule list can start with itself"),
        (["--grammar", 'root ::= "a" root'], "allows no text"),
        (["--grammar", 'root ::= "a"{3,2}'], "greatest count is below"),
        (["--grammar", "root ::= <absent>"], "no token <absent>"),
        (["--grammar", "root ::= " + "(" * 9999], "nest over 256"),
        (["--grammar", 'root ::= ("a"?){0,999999}'], "too many ways"),
        (["--grammar", 'root ::= "a"', "--ignore-eos"], "no token can be chosen"),
        (["--grammar", 'root ::= "a"', "-j", "{}"], "not both"),
        (["--grammar-file", "absent.gbnf"], "absent.gbnf"),
        (["-j", "{'type': 'object'}"], "--json-schema: it is not valid JSON"),
        (["-j", '{"items": {"type": "str"}}'], "at #/items: the type str is none of"),
        (["-j", '{"required": true}'], "required must be a list of names"),
        (["-j", '{"$ref": "#/$defs/a"}'], "where there is nothing"),
        (["-j", '{"$ref": "other.json"}'], "may only point into this schema"),
        (["-j", '{"$ref": "#"}'], "the schema at # can start with itself"),
        (["-j", '{"type": "integer", "minimum": 3, "maximum": 2}'], "allows no text"),
    ],
)
def test_errors_name_their_cause(khipu, flags, words):
    assert words in khipu.error("run", "-m", MODEL, "-p", "go", *flags)
