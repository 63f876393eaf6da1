"""Our Jinja against the reference, set up as transformers sets it up, and the fix-ups of chat requests."""

import json
import os
import random
import re
import subprocess
from datetime import datetime
from pathlib import Path

import jinja2
import jinja2.ext
import jinja2.sandbox
import pytest
from conftest import BINARY, FIXTURES

TEMPLATES = FIXTURES / "templates"
VARIABLES = {
    "s": "  naïve Café, 日本語 🦙\u00a0\n",
    "quoted": 'it\'s "so" <b>\\ \x01\x7f\u200b\u2028\t',
    "lines": "one\n\ntwo\r\nthree\n",
    "n": 7,
    "x": -2.5,
    "nothing": None,
    "numbers": [3, 1, 2, 1],
    "words": ["pear", "Apple", "fig", "apple"],
    "d": {"b": 1, "A": [1.0, None, True, {}], "items": {"é": "ü"}, "c": []},
    "people": [
        {"name": "Ines", "age": 40, "pet": {"kind": "llama"}},
        {"name": "bo", "age": 9},
        {"name": "Cy", "age": 40},
    ],
    "tree": [{"name": "a", "below": [{"name": "b", "below": [{"name": "c"}]}]}, {"name": "d"}],
}


def run_jobs(jobs):
    program = BINARY.parent / "tests" / "render_template"
    run = subprocess.run([program], input=json.dumps(jobs), capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    answers = [json.loads(line) for line in run.stdout.splitlines()]
    assert len(answers) == len(jobs)
    return answers


def render(template, **variables):
    return run_jobs([{"template": template, "variables": variables}])[0]


def chat(template, *messages, **request):
    job = {"template": template, "request": {"messages": messages, **request}, "bos_token": "<s>", "eos_token": "</s>"}
    return run_jobs([job])[0]


def message(role, content, **fields):
    return {"role": role, "content": content, **fields}


def reference(template, variables):
    """The text, or None for an error."""

    def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
        return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)

    def raise_exception(text):
        raise jinja2.TemplateError(text)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols]
    )
    environment.filters |= {"tojson": tojson, "from_json": json.loads}
    environment.globals |= {"raise_exception": raise_exception, "strftime_now": datetime.now().strftime}
    try:
        return environment.from_string(re.sub(r"(?<=[ d])generation(?= -?%})", "with", template)).render(variables)
    except Exception:
        return None


def differences(templates, variables=VARIABLES):
    answers = run_jobs([{"template": template, "variables": variables} for template in templates])
    results = zip(templates, answers, (reference(template, variables) for template in templates), strict=True)
    return [(template, answer, wanted) for template, answer, wanted in results if answer.get("text") != wanted]


def cases(name):
    return [line for line in (TEMPLATES / name).read_text().splitlines() if line]


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_constructs_match_the_reference():
    templates = cases("constructs.txt")
    assert [template for template in templates if reference(template, VARIABLES) is None] == []
    assert differences(templates) == []


def test_mistakes_fail_as_in_the_reference():
    templates = cases("mistakes.txt")
    assert [template for template in templates if reference(template, VARIABLES) is not None] == []
    assert differences(templates) == []


def test_white_space_control_matches_the_reference():
    generator = random.Random(1)

    def space():
        return "".join(generator.choices([" ", "\t", "\n", "\r\n", "\u00a0", "a"], k=generator.randrange(4)))

    def tag(opener, words, closer):
        return (
            space() + opener + generator.choice(["", "-", "+"]) + words + generator.choice(["", "", "-", "+"]) + closer
        )

    pieces = [
        lambda: tag("{{", " n ", "}}").replace("+}}", "}}"),
        lambda: tag("{#", " note ", "#}"),
        lambda: tag("{%", " if n ", "%}") + tag("{%", " endif ", "%}"),
        lambda: tag("{%", " raw ", "%}").replace("+%}", "%}") + space() + "{{ n }}" + tag("{%", " endraw ", "%}"),
    ]
    assert (
        differences(["".join(piece() for piece in generator.choices(pieces, k=3)) + space() for _ in range(500)]) == []
    )


def test_slices_and_arithmetic_match_the_reference():
    bounds = ["", "-9", "-2", "0", "1", "3", "9"]
    templates = [
        "".join(f"{{{{ numbers[{start}:{stop}:{step}] }}}}{{{{ 'añ🦙bc'[{start}:{stop}:{step}] }}}}" for stop in bounds)
        for start in bounds
        for step in ["", "2", "-1", "-3"]
    ]
    numbers = ["(-7)", "0", "2", "true", "(-2.5)", "0.1"]
    signs = ["+", "-", "*", "/", "//", "%", "<", ">=", "=="]
    templates += [f"{{{{ {left} {sign} {right} }}}}" for left in numbers for right in numbers for sign in signs]
    assert differences(templates) == []


CALL = {"id": "1", "type": "function", "function": {"name": "add", "arguments": {"a": 1.5, "note": "é\n"}}}
TOOL = {
    "type": "function",
    "function": {
        "name": "add",
        "description": "Adds <numbers>",
        "parameters": {"type": "object", "properties": {"a": {"type": "array", "items": {"type": "number"}}}},
    },
}
CHATS = [
    {"messages": [message("user", " Hi ")]},
    {
        "messages": [
            message("system", "Be brief."),
            message("user", "a"),
            message("assistant", "<think>t</think> b"),
            message("user", "c"),
        ]
    },
    {
        "messages": [message("user", "Sum"), message("assistant", "", tool_calls=[CALL]), message("tool", "3")],
        "tools": [TOOL],
    },
]


@pytest.mark.parametrize("request_body", CHATS)
def test_a_whole_template_matches_the_reference(request_body):
    template = (TEMPLATES / "tools.jinja").read_text()
    wanted = reference(template, {"tools": None, "bos_token": "<s>", "add_generation_prompt": True} | request_body)
    assert chat(template, *request_body["messages"], tools=request_body.get("tools"))["text"] == wanted


@pytest.mark.parametrize(
    ("expression", "caller"),
    [
        ("'<a>' + text + '<b>' ~ text", [" <x>,Y ", " <x>,Y "]),
        ("('[' ~ text ~ ']')[2:5]", ["<x>"]),
        ("(text ~ '! ') | trim | upper", ["<X>,Y "]),
        ("('a,' ~ text).split(',') | join('+')", [" <x>", "Y "]),
        ("text.replace(',', '<r>')", [" <x>", "Y "]),
        ("'<r>,'.replace(',', text)", [" <x>,Y "]),
        ("{'own': text, 'given': keyed} | tojson", [" <x>,Y ", "<k>", "\\n"]),
        ("[text, 'own']", [" <x>,Y "]),
        ("'<%s>' % text ~ '{}|'.format(text)", [" <x>,Y ", " <x>,Y "]),
        ("text | list | reverse | join | indent(1, true)", [" Y,>x< "]),
        ("(keyed | tojson | from_json) | first", ["<k>"]),
        ("wrap(text) * 2", [" <x>,Y ", " <x>,Y "]),
    ],
)
def test_the_callers_bytes_are_tracked(expression, caller):
    template = "{% macro wrap(v) %}{% set t %}<{{ v }}>{% endset %}{{ t }}{% endmacro %}{{ " + expression + " }}"
    assert render(template, text=" <x>,Y ", keyed={"<k>": "\n"})["caller"] == caller


def repeated(statement, start, times=100):
    return f"{{% set n = namespace(v={start}) %}}{{% for i in range({times}) %}}{{% {statement} %}}{{% endfor %}}"


@pytest.mark.parametrize(
    ("template", "error"),
    [
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recurses too deeply"),
        ("{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}", "too deeply"),
        ("{{ 1" + " + 1" * 5000 + " }}", "nests more than"),
        ("{% if 1 %}" * 5000, "too deeply"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "too many steps"),
        ("{{ range(10 ** 12) }}", "longer than 100000"),
        ("{{ 'ab' * 10 ** 12 }}", "too many steps"),
        ("{{ [] * 10 ** 12 }}", "too many steps"),
        ("{{ 'a'.center(10 ** 12) }}", "too many steps"),
        ("{{ 9 ** 99 }}", "64 bits"),
        (repeated("set n.v = n.v ~ n.v", "'a'"), "too many steps"),
        (repeated("set n.v = [n.v]", "[]", 5000), "nests more than"),
        (repeated("set n.v = [n.v, n.v]", "[]") + "{{ n.v }}", "too many steps"),
        ("{% set a = [] %}{{ a.append(a) }}{{ a | tojson }}", "too deeply"),
        ("a" * (2**20 + 1), "longer than 1"),
    ],
    ids=lambda value: value[:30],
)
def test_a_runaway_template_is_stopped(template, error):
    assert error in render(template)["error"]


def test_long_chains_and_cycles_of_namespaces_are_freed():
    template = repeated("set n.v = namespace(before=n.v, first=n)", "none", 50000) + "done"
    assert render(template)["text"] == "done"


def test_a_long_chat_fits_the_budget_of_a_quadratic_template():
    template = "{% for m in messages %}{% for other in messages %}{% endfor %}{{ m.content }}{% endfor %}"
    assert chat(template, *[message("user", "a")] * 1200)["text"] == "a" * 1200


@pytest.mark.parametrize(
    ("template", "error"),
    [
        ("a\n{% include 'b' %}", "line 2: the tag 'include' is not supported"),
        ("{#\n\n#}{{ a | shout }}", "line 3: the filter 'shout' is not supported"),
        ("{{ 'a\n' is loud }}", "line 2: the test 'loud' is not supported"),
        ("\n{% for a in b %}\n\n", "line 2: this block has no 'endfor'"),
        ("\n\n{{ a.b }}", "line 3: cannot look inside the undefined 'a'"),
    ],
)
def test_an_error_names_its_line(template, error):
    assert render(template)["error"] == error


def test_an_unsupported_construct_under_a_condition_is_named_and_fails_only_if_reached():
    template = "{% if a %}\n{{ a | shout }}\n{{ a.whisper() }}{% endif %}ok"
    warnings = ["line 2: the filter 'shout' is not supported", "line 3: the method 'whisper' is not supported"]
    assert render(template) == {"text": "ok", "caller": [], "warnings": warnings}
    assert render(template, a="1")["error"] == warnings[0]


def test_a_template_may_change_its_own_lists_but_not_the_callers():
    assert render("{% set a = [1] %}{% set _ = a.append(2) %}{{ a.pop(0) }}{{ a }}")["text"] == "1[2]"
    assert "can be changed" in render("{{ a.append(1) }}", a=[])["error"]


PLAIN = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}"


@pytest.mark.parametrize(
    "without_system",
    [
        "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}" + PLAIN,
        PLAIN.replace("in messages", "in messages if m.role != 'system'"),
    ],
)
def test_system_text_is_folded_in_where_it_stands(without_system):
    roles = ["system", "user", "assistant", "developer", "user", "assistant", "system"]
    answer = chat(without_system, *(message(role, str(index)) for index, role in enumerate(roles)))
    assert answer["text"] == "<|user|>0\n\n1<|assistant|>2<|user|>3\n\n4<|assistant|>5<|user|>6"


def test_only_known_roles_can_spell_a_control_token():
    answer = chat(PLAIN, message("developer", "a"), message("end", None))
    assert (answer["text"], answer["caller"]) == ("<|system|>a<|end|>", ["a", "end"])


def test_content_takes_the_form_that_the_template_reads():
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    by_parts = "{% for m in messages %}{% for part in m.content %}({{ part.text }}){% endfor %}{% endfor %}"
    assert chat(PLAIN, message("user", parts))["text"] == "<|user|>a\nb"
    assert chat(by_parts, message("user", parts), message("user", "cd"))["text"] == "(a)(b)(cd)"
    assert "only text" in chat(PLAIN, message("user", [{"type": "image_url"}]))["error"]


def test_arguments_are_parsed_if_they_can_be():
    calls = [{"function": {"arguments": text}} for text in ['{"a":[1]}', '{"a":']]
    template = "{{ messages[0].tool_calls | map(attribute='function.arguments') | list }}"
    assert chat(template, message("assistant", None, tool_calls=calls))["text"] == """[{'a': [1]}, '{"a":']"""


def test_a_template_that_always_lists_tools_serves_a_chat_without_any():
    template = "{% for tool in tools %}{% endfor %}" + PLAIN
    assert chat(template, message("system", "a"), message("user", "b"))["text"] == "<|system|>a<|user|>b"


def test_a_refusal_gives_the_templates_words():
    answer = chat("{{ raise_exception('Roles must alternate') }}", message("user", "a"))
    assert answer["error"] == "the template rejects the messages: Roles must alternate"


@pytest.mark.skipif("KHIPU_RENDERINGS" not in os.environ, reason="needs a folder of templates with renderings.json")
def test_published_templates_give_their_recorded_prompts():
    folder = Path(os.environ["KHIPU_RENDERINGS"])
    recorded = json.loads((folder / "renderings.json").read_text())
    pairs = [(file, name) for file, prompts in recorded["renderings"].items() for name in prompts]
    tokens = {key: recorded[key] for key in ["bos_token", "eos_token"]}
    answers = run_jobs(
        [
            {"template": (folder / file).read_text(), "request": recorded["conversations"][name]} | tokens
            for file, name in pairs
        ]
    )
    assert pairs
    for (file, name), answer in zip(pairs, answers, strict=True):
        wanted = re.sub(
            r"{{DATE:(.*?)}}", lambda date: datetime.now().strftime(date[1]), recorded["renderings"][file][name]
        )
        assert answer.get("text", answer) == wanted, (file, name)


def test_named_formats_give_llama_cpps_prompts(khipu):
    recorded = json.loads((TEMPLATES / "named.json").read_text())
    names = khipu.error("run", "--chat-template", "?").partition("The names are ")[2].split(", ")
    # llama.cpp writes the assistant's marker twice before each earlier reply. The publisher's template does not.
    recorded["prompts"]["hunyuan-dense"] = [
        "<｜hy_User｜>one<｜hy_Assistant｜>",
        "Be brief.<｜hy_place▁holder▁no▁3｜><｜hy_User｜>one\n<｜hy_Assistant｜> two <｜hy_place▁holder▁no▁2｜>"
        "<｜hy_User｜> three<｜hy_Assistant｜>",
    ]
    assert names == sorted(recorded["prompts"])
    requests = [{"messages": [message(*turn) for turn in turns]} for turns in recorded["chats"]]
    for name in names:
        answers = run_jobs([{"name": name, "request": body, "bos_token": "", "eos_token": ""} for body in requests])
        assert [answer["text"] for answer in answers] == recorded["prompts"][name], name
        # The markers that spell a role must stay the template's, or they would not become control tokens.
        assert [text.strip() for text in answers[0]["caller"]] == ["one"], name
