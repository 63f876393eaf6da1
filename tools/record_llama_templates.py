"""Record the prompts that llama.cpp makes with its named chat formats.

python tools/record_llama_templates.py path/to/libllama.so NAME... > tests/fixtures/templates/named.json
"""

import ctypes
import json
import sys

CHATS = [
    [("user", "one")],
    [("system", "Be brief."), ("user", "one\n"), ("assistant", " two "), ("user", " three")],
]


def render(library: ctypes.CDLL, name: str, chat: list[tuple[str, str]]) -> str:
    messages = (ctypes.c_char_p * (2 * len(chat)))(*(text.encode() for message in chat for text in message))
    result = ctypes.create_string_buffer(4096)
    size = library.llama_chat_apply_template(
        name.encode(), messages, ctypes.c_size_t(len(chat)), True, result, len(result)
    )
    if size < 0:
        sys.exit(f"llama.cpp has no format named {name}")
    return result.raw[:size].decode()


def main() -> None:
    library = ctypes.CDLL(sys.argv[1])
    prompts = {name: [render(library, name, chat) for chat in CHATS] for name in sys.argv[2:]}
    print(json.dumps({"chats": CHATS, "prompts": prompts}, indent=1, ensure_ascii=False))


if __name__ == "__main__":
    main()
