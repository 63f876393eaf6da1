"""A model that says a given text, whatever it is asked."""

import re

import gguf
import numpy as np
from gguf_files import GgufFile

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def reciter(path, text, template=CHATML, control=(), markers=(), end="<|im_end|>", keys=None):
    """`control` tokens are hidden in decoded text, and `markers` are shown. All else is spelled in bytes.

    Each step of the text is a token of its own, a twin of the ordinary one, whose embedding picks the next step.
    Without a text, all tokens are equally likely.
    """
    kinds = {f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)}
    kinds |= dict.fromkeys(["<s>", "<|im_start|>", end, *control], gguf.TokenType.CONTROL)
    kinds |= dict.fromkeys(markers, gguf.TokenType.USER_DEFINED)
    special = sorted(list(kinds)[256:], key=len, reverse=True)
    kinds["▁"] = gguf.TokenType.NORMAL  # a space, as it is read
    steps = []
    for piece in re.split(f"({'|'.join(map(re.escape, special))})", text or ""):
        steps += [piece] if piece in special else [f"<0x{byte:02X}>" for byte in piece.encode()]
    ordinary, width = list(kinds), (len(steps) + 32) // 32 * 32
    tokens = [*steps, *ordinary]  # of two tokens with one spelling, text becomes the later
    ids = {token: index for index, token in enumerate(tokens)}

    places = list(range(1, len(steps) + 1)) + [0] * len(ordinary)
    if "</think>" in steps:  # for when the server puts it in
        places[ids["</think>"]] = steps.index("</think>") + 1
    output = np.zeros((len(tokens), width))
    output[[*range(len(steps)), ids[end]], range(len(steps) + 1)] = 0 if text is None else 8
    tensors = {"token_embd": np.eye(width)[places], "output": output}
    tensors |= dict.fromkeys(["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"], np.ones(width))
    tensors |= {f"blk.0.{name}": np.zeros((32, width)) for name in ["attn_q", "attn_k", "attn_v", "ffn_gate", "ffn_up"]}
    tensors |= {f"blk.0.{name}": np.zeros((width, 32)) for name in ["attn_output", "ffn_down"]}

    sizes = {"block_count": 1, "context_length": 1 << 16, "embedding_length": width, "feed_forward_length": 32}
    sizes |= {"attention.head_count": 1, "attention.key_length": 32, "attention.value_length": 32}
    vocabulary = {"model": "llama", "tokens": tokens, "token_type": [int(kinds[token]) for token in tokens]}
    vocabulary |= {"bos_token_id": ids["<s>"], "unknown_token_id": ids["<s>"], "eos_token_id": ids[end]}
    vocabulary |= {"add_space_prefix": False, "add_bos_token": False}
    metadata = {"general.architecture": "llama", "llama.attention.layer_norm_rms_epsilon": 1e-6}
    metadata |= {f"llama.{name}": value for name, value in sizes.items()}
    metadata |= {f"tokenizer.ggml.{name}": value for name, value in vocabulary.items()}
    metadata |= {"tokenizer.chat_template": template} | (keys or {})
    return GgufFile(metadata, {f"{name}.weight": values.astype(np.float32) for name, values in tensors.items()}).save(
        path
    )
