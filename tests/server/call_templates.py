"""A small template for each way of writing calls. Some have their publishers' markers, and some are made up."""

import json
import re

import jinja2.sandbox

JSON = "{{ f.arguments | tojson }}"
OBJECT = "{{ {'name': f.name, 'arguments': f.arguments} | tojson }}"
BARE = "{{ value if value is string else value | tojson }}"
MACROS = """
{%- macro quoted(value) -%}
  {%- if value is string -%} <|"|>{{ value }}<|"|>
  {%- elif value is mapping -%} {{ '{' }}
    {%- for key, item in value.items() %}{{ ',' * (not loop.first) }}{{ key }}:{{ quoted(item) }}{% endfor %}{{ '}' }}
  {%- elif value is sequence -%} [{% for item in value %}{{ ',' * (not loop.first) }}{{ quoted(item) }}{% endfor %}]
  {%- else %}{{ value | tojson }}{% endif -%}
{%- endmacro -%}
{%- macro nested(key, value) -%} ]<]minimax[>[<{{ key }}>
  {%- if value is mapping %}{% for name, item in value.items() %}{{ nested(name, item) }}{% endfor %}
  {%- elif value is string %}{{ value }}
  {%- elif value is sequence %}{% for item in value %}{{ nested('item', item) }}{% endfor %}
  {%- else %}{{ value | tojson }}{% endif -%} ]<]minimax[>[</{{ key }}>
{%- endmacro -%}
"""


def each_argument(body):
    return "{% for key, value in f.arguments.items() %}" + body + "{% endfor %}"


def template(call, before="", between="", after="", calls="m.tool_calls"):
    return (
        (MACROS if "quoted(" in call or "nested(" in call else "")
        + "{% for tool in tools or [] %}{{ tool.function.name }} {% endfor %}"
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}{% if m.tool_calls %}"
        f"{before}{{% for call in {calls} %}}{{% set f = call.function %}}{call}"
        f"{{% if not loop.last %}}{{{{ {between!r} }}}}{{% endif %}}{{% endfor %}}{after}"
        "{% endif %}<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )


def without_unused_macro(text):
    """A format is recognised by the markers that its template spells."""
    unused = "nested" if "quoted(f." in text else "quoted"
    return re.sub(rf"(?s){{%- macro {unused}.*?endmacro -%}}\n", "", text)


TEMPLATES = {
    "hermes": template(f"<tool_call>\n{OBJECT}\n</tool_call>", between="\n"),
    "bare": template("{{ {'name': f.name, 'parameters': f.arguments} | tojson }}", calls="m.tool_calls[:1]"),
    "listed": template(
        "{{ {'name': f.name, 'arguments': f.arguments, 'id': call.id} | tojson }}", "[TOOL_CALLS][", ", ", "]"
    ),
    "named": template("[TOOL_CALLS]{{ f.name }}[CALL_ID]{{ call.id }}[ARGS]" + JSON),
    "kimi": template(
        "<|tool_call_begin|>functions.{{ f.name }}:{{ loop.index0 }}<|tool_call_argument_begin|>"
        f"{JSON}<|tool_call_end|>",
        before="<|tool_calls_section_begin|>",
        after="<|tool_calls_section_end|>",
    ),
    "gemma": without_unused_macro(template("<|tool_call>call:{{ f.name }}{{ quoted(f.arguments) }}<tool_call|>")),
    "python": template(
        "{{ f.name }}(" + each_argument("{{ ', ' * (not loop.first) }}{{ key }}={{ ([value] | string)[1:-1] }}") + ")",
        "<|tool_call_start|>[",
        ", ",
        "]<|tool_call_end|>",
    ),
    "qwen": template(
        "<tool_call>\n<function={{ f.name }}>\n"
        + each_argument("<parameter={{ key }}>\n{{ value }}\n</parameter>\n")
        + "</function>\n</tool_call>"
    ),
    "glm": template(
        "<tool_call>{{ f.name }}"
        + each_argument("<arg_key>{{ key }}</arg_key><arg_value>" + BARE + "</arg_value>")
        + "</tool_call>"
    ),
    "dsml": template(
        '<｜DSML｜invoke name="{{ f.name }}">\n'
        + each_argument(
            '<｜DSML｜parameter name="{{ key }}" string="{{ (value is string) | tojson }}">'
            + BARE
            + "</｜DSML｜parameter>\n"
        )
        + "</｜DSML｜invoke>\n",
        before="<｜DSML｜tool_calls>\n",
        after="</｜DSML｜tool_calls>",
    ),
    "nested": without_unused_macro(
        template(
            ']<]minimax[>[<invoke name="{{ f.name }}">'
            + each_argument("{{ nested(key, value) }}")
            + "]<]minimax[>[</invoke>\n",
            before="]<]minimax[>[<tool_call>\n",
            after="]<]minimax[>[</tool_call>",
        )
    ),
    "new keys": template(
        "{{ {'number': loop.index | string, 'tool': f.name, 'input': f.arguments} | tojson }}",
        "<|act|>[\n",
        ",\n",
        "\n]<|acted|>",
    ),
    "name as key": template("{{ {f.name: f.arguments} | tojson }}", "<|use|>[", ", ", "]<|used|>"),
    "id first": template("<|do|>{{ call.id }}<|what|>{{ f.name }}<|with|>" + JSON + "<|done|>", before="<|deeds|>"),
    "new tags": template(
        '<run tool="{{ f.name }}">' + each_argument('\n  <set key="{{ key }}">' + BARE + "</set>") + "\n</run>",
        before="<runs>\n",
        between="\n",
        after="\n</runs>",
    ),
}


def markers(text):
    """Those that a real vocabulary would have as tokens."""
    found = re.findall(r"</?[\w|｜\"]+>|\[[A-Z_]+\]|\]<\]minimax\[>\[", text)
    return sorted(set(found) - {"<|im_start|>", "<|im_end|>"})


def printed(text, message):
    """The assistant's turn, by reference Jinja."""
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    whole = environment.from_string(text).render(messages=[message])
    return whole.removeprefix("<|im_start|>assistant\n").removesuffix("<|im_end|>")
