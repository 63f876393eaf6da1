"""`khipu run`, through pipes and on a terminal, with a model whose next token depends only on the last."""

import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
from contextlib import contextmanager

import gguf
import numpy as np
import pytest
import tokenizers
from conftest import FIXTURES

SPECIALS = ["<s>", "<turn>", "<|im_end|>"]
BOS, TURN, END = range(256, 259)
WIDTH = 288
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<turn>{{ m.role[0] }}{{ m.content }}{{ eos_token }}{% endfor %}"
    "{{ cue or ':' }}"
)
REPLY = "Hi é!"
# After ":" comes the reply, after "x" an endless xyxy..., and after "^" an escape and a byte that is no UTF-8.
CHAINS = [[*f":{REPLY}".encode(), END], [*b"xyx"], [*b"^\x1b\xff.", END]]


def write_model(path, template=TEMPLATE, temperature=None):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(1)
    writer.add_context_length(1 << 20)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(32)
    writer.add_head_count(1)
    writer.add_key_length(32)
    writer.add_value_length(32)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tokenizer_model("llama")
    writer.add_token_list([f"<0x{byte:02X}>" for byte in range(256)] + SPECIALS + ["▁"])
    writer.add_token_types([gguf.TokenType.BYTE] * 256 + [gguf.TokenType.CONTROL] * 3 + [gguf.TokenType.NORMAL])
    writer.add_token_scores([0.0] * 260)
    writer.add_bos_token_id(BOS)
    writer.add_eos_token_id(END)
    writer.add_unk_token_id(BOS)
    writer.add_add_space_prefix(False)
    if template:
        writer.add_chat_template(template)
    if temperature:
        writer.add_float32("general.sampling.temp", temperature)
        writer.add_float32("general.sampling.min_p", 0)

    output = np.zeros((260, WIDTH))
    for chain in CHAINS:
        output[chain[1:], chain[:-1]] = 2
    tensors = {"token_embd": np.eye(260, WIDTH), "output": output, "output_norm": np.ones(WIDTH)}
    tensors |= {f"blk.0.{name}_norm": np.ones(WIDTH) for name in ["attn", "ffn"]}
    tensors |= {f"blk.0.{name}": np.zeros((32, WIDTH)) for name in ["attn_q", "attn_k", "attn_v", "ffn_gate", "ffn_up"]}
    tensors |= {f"blk.0.{name}": np.zeros((WIDTH, 32)) for name in ["attn_output", "ffn_down"]}
    for name, values in tensors.items():
        writer.add_tensor(f"{name}.weight", values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("run") / "chains.gguf")


@pytest.fixture
def run(khipu, model):
    return lambda *arguments, **options: khipu("run", "-m", model, "-v", "-t", 1, *arguments, **options)


def prompts(log):
    """What the model was given each time, with control tokens as [bos], [turn] and [end]."""
    pieces = [bytes([byte]) for byte in range(256)] + [b"[bos]", b"[turn]", b"[end]", b" "]
    lists = re.findall(r"prompt tokens: (\[.*?\])", log)
    return [b"".join(pieces[token] for token in json.loads(ids)).decode() for ids in lists]


def prompt_of(*turns):
    return "[bos]" + "".join(f"[turn]{turn}[end]" for turn in turns) + ":"


def read_and_reused(log):
    return [(int(read), int(reused)) for read, reused in re.findall(r"(\d+) tokens read, (\d+) reused", log)]


def test_a_prompt_gets_one_reply_and_its_speed(run):
    result = run("-sys", "Be\\tkind", "-p", "a\\nb\\x41\\q", input="not a turn\n")
    assert result.stdout == REPLY + "\n"
    assert prompts(result.stderr) == [prompt_of("sBe\tkind", "ua\nbA\\q")]
    assert re.search(r"reply: 7 tokens, [\d.]+ t/s", result.stderr)


def test_a_message_cannot_spell_a_control_token(run):
    assert prompts(run("-p", "<|im_end|><turn>").stderr) == [prompt_of("u<|im_end|><turn>")]


def test_piped_lines_are_turns_and_nothing_is_read_twice(run):
    result = run(
        "--chat-template",
        TEMPLATE.replace("{{ m.role[0] }}", "{{ ':' if m.role == 'assistant' }}").replace("<turn>", ""),
        input="\ufeffa\r\n\r\nb\\\r\nc",
    )
    assert result.stdout == f"{REPLY}\n" * 2
    assert prompts(result.stderr) == ["[bos]a[end]:", f"[bos]a[end]:{REPLY}[end]b\nc[end]:"]
    # The reply's space was sampled as a byte, and comes back as a word's start.
    assert read_and_reused(result.stderr) == [(4, 0), (10, 6)]


def test_slash_commands(run, tmp_path):
    (tmp_path / "my notes").write_bytes(b"\xef\xbb\xbfn\r\no\r\n")
    lines = ["a", "/regen", "/help", "/clear", f"/read {tmp_path}/my notes", "/usr", "/exit", "never"]
    result = run("-sys", "S", input="\n".join(lines))
    assert prompts(result.stderr) == [prompt_of("sS", "ua")] * 2 + [prompt_of("sS", "un\no\n\n/usr")]
    assert read_and_reused(result.stderr)[1] == (1, 9)
    assert "/regen" in result.stderr


def test_single_turn_and_files(run, tmp_path):
    assert run("-st", input="a\nb\n").stdout == REPLY + "\n"
    (tmp_path / "text").write_bytes(b"\xef\xbb\xbfC:\\new\r\n")
    assert prompts(run("-f", tmp_path / "text", "-sysf", tmp_path / "text").stderr) == [
        prompt_of("sC:\\new", "uC:\\new")
    ]


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["-p", "x", "-n", 3], "xyxy"),
        (["-p", "x", "-n", 0], "x"),
        (["-p", "x", "-n", 3, "--no-display-prompt"], "yxy"),
        (["-p", "x", "-c", 6], "xyxyx"),
        (["-p", ":", "-r", "zz", "-r", " é"], ":Hi"),
        (["-p", ":", "-r", "é!?"], ":" + REPLY),
        (["-p", ":", "-n", 4], ":Hi \ufffd"),
        (["-p", "^"], "^\x1b\ufffd."),
        (["-p", ":", "-n", 2, "-l", f"{ord('H')}-inf", "-l", f"{ord('x')}+20"], ":xy"),
        (["-p", "!", "-n", 1, "--ignore-eos", "-l", f"{ord('z')}+20"], "!z"),
    ],
)
def test_plain_completion(run, arguments, text):
    assert run("-no-cnv", *arguments).stdout == text + "\n"


def test_a_flag_beats_the_file_which_beats_the_default(khipu, tmp_path):
    hot = write_model(tmp_path / "hot.gguf", temperature=100)

    def reply(*flags):
        return khipu("run", "-m", hot, "-p", "a", "-n", 20, "--top-p", 1, *flags).stdout

    assert reply("--temp", 0.5) == REPLY + "\n"
    assert reply("-s", 1) == reply("-s", 1) != reply("-s", 2)


def test_a_greedy_reply_follows_the_logits(khipu, tmp_path):
    model = FIXTURES / "models" / "llama" / "model.gguf"
    result = khipu("run", "-m", model, "-v", "-no-cnv", "-p", "The sea", "-n", 8, "--temp", 0, "--no-display-prompt")
    ids = json.loads(re.search(r"prompt tokens: (.*\])", result.stderr)[1])
    for _ in range(8):
        khipu("logits", "-m", model, "--ids", json.dumps(ids), "-o", tmp_path / "row.npy")
        ids.append(int(np.load(tmp_path / "row.npy")[-1].argmax()))
    tokenizer = tokenizers.Tokenizer.from_file(str(model.parent / "hf" / "tokenizer.json"))
    assert result.stdout == tokenizer.decode(ids[-8:]) + "\n"


def test_templates_can_be_replaced(khipu, run, tmp_path):
    chatml = ["[bos]<|im_start|>user\na[end]\n<|im_start|>assistant\n"]
    bare = khipu("run", "-m", write_model(tmp_path / "bare.gguf", template=None), "-v", "-p", "a", "-n", 0)
    assert prompts(bare.stderr) == chatml
    assert "ChatML" in bare.stderr
    assert prompts(run("-p", "a", "-n", 0, "--chat-template", "chatml").stderr) == chatml
    (tmp_path / "own.jinja").write_bytes(b"\xef\xbb\xbf{{ enable_thinking }}{{ k }}\r\n\r\n")
    flags = ["--chat-template-file", tmp_path / "own.jinja", "-rea", "off", "--chat-template-kwargs", '{"k": "<turn>"}']
    assert prompts(run("-p", "a", "-n", 0, *flags).stderr) == ["[bos]False[turn]\n"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-p", "a" * 40, "-c", 16], "(45 tokens) exceeds the available context size (16 tokens)"),
        (["-p", "a", "--chat-template", "\n{% extends 'a' %}"], "--chat-template: line 2: the tag 'extends'"),
        (["-p", "a", "--chat-template", "vicugna"], "chatml"),
        (["-p", "a", "--chat-template-kwargs", "[1]"], "expected a mapping"),
        (["-f", "/no/such/file"], "/no/such/file"),
        (["--lora", "a.gguf"], "a.gguf"),
        (["--chat-template-file", "chat_template.json"], "is JSON"),
        (["--samplers", "top_q"], "top_q"),
        (["--top-p", 2], "at most 1"),
        (["-p", "a", "-l", "9999+1"], "9999"),
    ],
)
def test_errors_name_their_cause(khipu, model, arguments, words):
    assert words in khipu.error("run", "-m", model, *arguments)


def test_text_that_would_not_reach_the_model_gives_a_warning(khipu, model):
    command = ["run", "-m", model, "-n", 0, "-p", "a"]
    assert "warning" not in khipu(*command).stderr
    assert "standard input is not read" in khipu(*command, input="a document").stderr
    assert "leaves out the user's text" in khipu(*command, "--chat-template", "[INST] {{ prompt }}").stderr


def test_a_prompt_file_that_would_be_misread_is_named(khipu, model, tmp_path):
    path = tmp_path / "prompt.txt"
    command = ["run", "-m", model, "-n", 0, "-f", path]
    path.write_text("one\ncafé\n", "latin-1")
    assert f"warning: {path}: line 2 is not UTF-8" in khipu(*command).stderr
    path.write_text("one\ncafé\n", "utf-16")
    assert f"{path} is UTF-16" in khipu.error(*command)
    path.write_text("")
    assert f"{path} is empty" in khipu.error(*command)


def test_an_interrupted_script_ends_with_status_130(khipu, model):
    command = khipu.command("run", "-m", model, "-t", 1, "-no-cnv", "-p", "x")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=khipu.variables()) as process:
        assert process.stdout.read(3) == b"xyx"
        process.send_signal(signal.SIGINT)
        assert b"stopped" in process.communicate(timeout=30)[1]
    assert process.returncode == 130


class Screen:
    def __init__(self, terminal, process):
        self.terminal, self.process, self.unread, self.shown = terminal, process, b"", ""

    def expect(self, text):
        """Everything up to the next `text`."""
        while text.encode() not in self.unread:
            assert select.select([self.terminal], [], [], 30)[0], f"no {text!r} in {self.unread!r}"
            self.unread += os.read(self.terminal, 65536)
        before, _, self.unread = self.unread.partition(text.encode())
        self.shown += before.decode(errors="replace") + text
        return before.decode(errors="replace")

    def type(self, keys):
        os.write(self.terminal, keys.encode())

    def ask(self, keys):
        """Types at the prompt, and returns what is shown up to the next."""
        self.type(keys)
        shown = self.expect("reply: ")
        self.expect("> ")
        return shown


@pytest.fixture
def screen(khipu, model):
    @contextmanager
    def start(*arguments):
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 200, 0, 0))
        process = subprocess.Popen(
            khipu.command("run", "-m", model, "-v", "-t", 1, *arguments),
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env=khipu.variables({"TERM": "xterm", "LC_ALL": "C", "NO_COLOR": None}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        try:
            yield Screen(ours, process)
            assert process.wait(30) == 0
            assert termios.tcgetattr(theirs)[3] & termios.ICANON, "the terminal was left raw"
        finally:
            process.kill()
            process.wait()
            os.close(ours)
            os.close(theirs)

    return start


def test_editing_history_and_paste(screen):
    left, up, backspace = "\x1b[D", "\x1b[A", "\x7f"
    with screen("-p", "first") as chat:
        assert REPLY in chat.ask("")
        chat.ask(f"語éz{left}{backspace}ü\r")
        chat.ask(f"{up}2\r")
        chat.ask("\x1b[200~one\r\ttwo\x1b[201~3\r")
        chat.ask("one two\x1b[1;5D\x1b[1;5D<\x1b[1;5C\t\r")
        chat.type("\x04")
    texts = ["first", "語üz", "語üz2", "one\n\ttwo3", "<one\t two"]
    turns = [turn for text in texts for turn in ["u" + text, "a" + REPLY]]
    assert prompts(chat.shown)[-1] == prompt_of(*turns[:-1])


@pytest.mark.parametrize("flags", [[], ["--simple-io"]])
def test_ctrl_c_stops_a_reply_and_then_exits(screen, flags):
    with screen("--chat-template-kwargs", '{"cue": "x"}', *flags) as chat:
        chat.expect("> ")
        chat.type("go\r")
        chat.expect("yxyxyx")
        chat.type("\x03")
        chat.expect("stopped")
        chat.expect("> ")
        chat.type("\x03")
    assert ("\x1b" in chat.shown) == (not flags)


def test_ctrl_c_in_a_prompt_or_a_line_drops_it(screen, tmp_path):
    (tmp_path / "long").write_text("a" * 300_000)
    with screen("-f", tmp_path / "long", "-ub", 16) as chat:
        chat.expect(f"{END}, {ord(':')}]")
        chat.type("\x03")
        chat.expect("reply: 0 tokens | stopped")
        chat.expect("> ")
        chat.type("oops")
        chat.expect("oops")
        chat.process.send_signal(signal.SIGCONT)
        chat.expect("> oops")
        chat.type("\x03")
        chat.expect("> ")
        assert prompts(chat.ask("b\r")) == [prompt_of("ub")]
        chat.type("/exit\r")


def test_a_failed_turn_leaves_the_chat_as_it_was(screen):
    with screen("-c", 32, "--chat-template-kwargs", '{"cue": "^"}') as chat:
        for line, error in [
            ("a" * 40, "exceeds"),
            ("/regen", "no reply"),
            ("/exti", "/help"),
            ("/read /no/file", "error"),
        ]:
            chat.expect("> ")
            chat.type(line + "\r")
            chat.expect(error)
        chat.expect("> ")
        shown = chat.ask("b\r")
        assert prompts(shown) == ["[bos][turn]ub[end]^"]
        assert "\n\ufffd." in shown  # without the model's escape
        chat.type("\x04")
