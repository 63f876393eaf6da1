"""The `llama` fixture in numpy, with any positions."""

import numpy as np
from gguf_files import GgufFile
from tiny_models import MODELS

HEAD_WIDTH, GROUP = 32, 2


def normalised(rows, weight):
    return rows / np.sqrt((rows**2).mean(-1, keepdims=True) + 1e-6) * weight


def rotated(heads, positions):
    """Adjacent channels are the parts of one complex number."""
    angles = np.outer(positions, 1e4 ** -np.arange(0, 1, 2 / HEAD_WIDTH))
    return (heads.view(complex) * np.exp(1j * angles)[:, None]).view(float)


def plain_logits(tokens, positions, layers):
    file = GgufFile.read(MODELS / "llama" / "model.gguf")
    weights = {name.removesuffix(".weight"): file.floats(name).astype(float) for name in file.tensors}
    stream = weights["token_embd"][tokens]
    for layer in range(layers):
        own = {name.split(".")[2]: value for name, value in weights.items() if name.startswith(f"blk.{layer}.")}
        rows = normalised(stream, own["attn_norm"])
        query, key, value = ((rows @ own[f"attn_{part}"].T).reshape(len(rows), -1, HEAD_WIDTH) for part in "qkv")
        scores = np.einsum("phc,thc->hpt", rotated(query, positions), rotated(key, positions).repeat(GROUP, 1))
        shares = np.tril(np.exp(scores / HEAD_WIDTH**0.5))
        mixed = np.einsum("hpt,thc->phc", shares / shares.sum(-1, keepdims=True), value.repeat(GROUP, 1))
        stream = stream + mixed.reshape(len(rows), -1) @ own["attn_output"].T
        rows = normalised(stream, own["ffn_norm"])
        gate = rows @ own["ffn_gate"].T
        stream = stream + (gate / (1 + np.exp(-gate)) * (rows @ own["ffn_up"].T)) @ own["ffn_down"].T
    return normalised(stream, weights["output_norm"]) @ weights["output"].T


def one_layer_error(context, sequence, tokens, positions):
    """A first layer's rows depend on no other token, so after any edit they must be those of a fresh reading."""
    assert context.tokens(sequence) == tokens
    expected = plain_logits([*tokens, 7], [*positions, positions[-1] + 1], layers=1)[-1]
    return np.abs(context.feed([7], sequence)[0] - expected).max() / expected.std()


ONE_LAYER = ["llama.block_count=int:1"]
