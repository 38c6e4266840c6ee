"""JAX equivalents of the PyTorch models, over the same weights under the same names."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

Arrays = dict[str, Array]
Size = dict[str, int]


def lay_out(name: str, array: Array) -> Array:
    """From PyTorch's layouts to JAX's: channels last, and linear weights as [in, out]."""
    if array.ndim == 4:
        return array.transpose(0, 2, 3, 1) if name == "x" else array.transpose(2, 3, 1, 0)
    stays = "weight" not in name or "embedding" in name or name.startswith("net.transformer.")
    return array.T if array.ndim == 2 and not stays else array


def under(p: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): v for name, v in p.items() if name.startswith(prefix)}


def rows(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])


def linear(p: Arrays, name: str, x: Array) -> Array:
    return x @ p[f"{name}.weight"] + p[f"{name}.bias"]


def layer_norm(p: Arrays, name: str, x: Array, eps: float = 1e-5) -> Array:
    normal = jax.nn.standardize(x.astype(jnp.float32), epsilon=eps).astype(x.dtype)
    return normal * p[f"{name}.weight"] + p[f"{name}.bias"]


def attention(qkv: list[Array], examples: int, heads: int, causal: bool = False) -> Array:
    """Takes and returns [examples * tokens, width]."""
    q, k, v = (x.reshape(examples, -1, heads, x.shape[-1] // heads).swapaxes(1, 2) for x in qkv)
    scores = q * q.shape[-1] ** -0.5 @ k.mT
    if causal:
        scores = jnp.where(jnp.tri(q.shape[2], dtype=bool), scores, -jnp.inf)
    return (jax.nn.softmax(scores) @ v).swapaxes(1, 2).reshape(qkv[0].shape)


def embed_patches(x: Array, kernel: Array, first: Array, bias: Array | float = 0.0) -> Array:
    (n, pixels, _, channels), patch, width = x.shape, len(kernel), kernel.shape[-1]
    side = pixels // patch
    patches = (
        x.reshape(n, side, patch, side, patch, channels).swapaxes(2, 3).reshape(n, side * side, -1)
    )
    return jnp.concatenate(
        [jnp.broadcast_to(first, (n, 1, width)), patches @ rows(kernel) + bias], axis=1
    )


def cross_entropy(logits: Array, labels: Array) -> Array:
    """The mean over the labels that are not negative."""
    logits, labels = logits.astype(jnp.float32), labels.ravel()
    picked = jnp.where(labels[:, None] == jnp.arange(logits.shape[1]), logits, 0).sum(axis=1)
    return jnp.mean(jax.nn.logsumexp(logits, axis=1) - picked, where=labels >= 0)


exact_gelu = partial(jax.nn.gelu, approximate=False)


def mlp(size: Size, p: Arrays, batch: Arrays) -> Array:
    x = jax.nn.relu(linear(p, "net.0", batch["x"]))
    x = jax.nn.relu(linear(p, "net.2", x))
    return cross_entropy(linear(p, "net.4", x), batch["labels"])


def convnet(size: Size, p: Arrays, batch: Arrays) -> Array:
    x = batch["x"]
    for i in (0, 2, 5, 8):
        x = jax.lax.conv_general_dilated(
            x, p[f"net.{i}.weight"], (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        x = jax.nn.relu(x + p[f"net.{i}.bias"])
        if i > 0:
            n, height, width, channels = x.shape
            x = x.reshape(n, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))
    x = jax.nn.relu(linear(p, "net.12", x.transpose(0, 3, 1, 2).reshape(len(x), -1)))
    return cross_entropy(linear(p, "net.14", x), batch["labels"])


def vit(size: Size, p: Arrays, batch: Arrays) -> Array:
    p, n = under(p, "net."), len(batch["x"])
    x = embed_patches(batch["x"], p["conv_proj.weight"], p["class_token"], p["conv_proj.bias"])
    x = rows(x + p["encoder.pos_embedding"])
    for i in range(size["depth"]):
        b = under(p, f"encoder.layers.encoder_layer_{i}.")
        qkv = layer_norm(b, "ln_1", x, 1e-6) @ b["self_attention.in_proj_weight"]
        qkv += b["self_attention.in_proj_bias"]
        x += linear(b, "self_attention.out_proj", attention(jnp.split(qkv, 3, 1), n, size["heads"]))
        x += linear(b, "mlp.3", exact_gelu(linear(b, "mlp.0", layer_norm(b, "ln_2", x, 1e-6))))
    x = layer_norm(p, "encoder.ln", x[:: len(x) // n], 1e-6)
    return cross_entropy(linear(p, "heads.head", x), batch["labels"])


def bert(size: Size, p: Arrays, batch: Arrays) -> Array:
    norm, n = partial(layer_norm, eps=1e-12), len(batch["tokens"])
    e, head = under(p, "net.bert.embeddings."), under(p, "net.cls.predictions.")
    words = e["word_embeddings.weight"]
    x = (
        words[batch["tokens"]]
        + e["token_type_embeddings.weight"][0]
        + e["position_embeddings.weight"]
    )
    x = norm(e, "LayerNorm", rows(x))
    for i in range(size["depth"]):
        b = under(p, f"net.bert.encoder.layer.{i}.")
        y = attention(
            [linear(b, f"attention.self.{k}", x) for k in ("query", "key", "value")],
            n,
            size["heads"],
        )
        x = norm(b, "attention.output.LayerNorm", x + linear(b, "attention.output.dense", y))
        y = exact_gelu(linear(b, "intermediate.dense", x))
        x = norm(b, "output.LayerNorm", x + linear(b, "output.dense", y))
    x = norm(head, "transform.LayerNorm", exact_gelu(linear(head, "transform.dense", x)))
    return cross_entropy(x @ words.T + head["bias"], batch["labels"])


def gpt(size: Size, p: Arrays, batch: Arrays) -> Array:
    p, n = under(p, "net.transformer."), len(batch["tokens"])
    x = rows(p["wte.weight"][batch["tokens"]] + p["wpe.weight"])
    for i in range(size["depth"]):
        b = under(p, f"h.{i}.")
        qkv = linear(b, "attn.c_attn", layer_norm(b, "ln_1", x))
        x += linear(
            b, "attn.c_proj", attention(jnp.split(qkv, 3, 1), n, size["heads"], causal=True)
        )
        x += linear(b, "mlp.c_proj", jax.nn.gelu(linear(b, "mlp.c_fc", layer_norm(b, "ln_2", x))))
    return cross_entropy(layer_norm(p, "ln_f", x) @ p["wte.weight"].T, batch["labels"])


def lstm(size: Size, p: Arrays, batch: Arrays) -> Array:
    def cell(
        weight: Array, state: tuple[Array, Array], gates: Array
    ) -> tuple[tuple[Array, Array], Array]:
        h, c = state
        i, f, g, o = jnp.split(gates + h @ weight, 4, 1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    x, r = p["embedding.weight"][batch["tokens"].T], under(p, "lstm.")
    for i in range(size["depth"]):
        gates = rows(x) @ r[f"weight_ih_l{i}"] + r[f"bias_ih_l{i}"] + r[f"bias_hh_l{i}"]
        zero = jnp.zeros_like(x[0])
        _, x = jax.lax.scan(
            partial(cell, r[f"weight_hh_l{i}"]), (zero, zero), gates.reshape(*x.shape[:2], -1)
        )
    return cross_entropy(linear(p, "decoder", rows(x)), batch["labels"].T)


def clip(size: Size, p: Arrays, batch: Arrays) -> Array:
    def encode(tower: Arrays, x: Array, causal: bool) -> Array:
        shape, x = x.shape, rows(x)
        for i in range(size["depth"]):
            b = under(tower, f"encoder.layers.{i}.")
            y = layer_norm(b, "layer_norm1", x)
            y = attention(
                [linear(b, f"self_attn.{k}_proj", y) for k in "qkv"], n, size["heads"], causal
            )
            x += linear(b, "self_attn.out_proj", y)
            y = linear(b, "mlp.fc1", layer_norm(b, "layer_norm2", x))
            x += linear(b, "mlp.fc2", y * jax.nn.sigmoid(1.702 * y))
        return x.reshape(shape)

    n, v, t = len(batch["x"]), under(p, "net.vision_model."), under(p, "net.text_model.")
    x = embed_patches(
        batch["x"], v["embeddings.patch_embedding.weight"], v["embeddings.class_embedding"]
    )
    x = encode(
        v,
        layer_norm(v, "pre_layrnorm", x + v["embeddings.position_embedding.weight"]),
        causal=False,
    )
    images = layer_norm(v, "post_layernorm", x[:, 0]) @ p["net.visual_projection.weight"]
    x = (
        t["embeddings.token_embedding.weight"][batch["tokens"]]
        + t["embeddings.position_embedding.weight"]
    )
    x = encode(t, x, causal=True)[jnp.arange(n), batch["tokens"].argmax(axis=1)]
    texts = layer_norm(t, "final_layer_norm", x) @ p["net.text_projection.weight"]
    images, texts = (y / jnp.linalg.norm(y, axis=1, keepdims=True) for y in (images, texts))
    logits = texts @ images.T * jnp.exp(p["net.logit_scale"])
    return (cross_entropy(logits, jnp.arange(n)) + cross_entropy(logits.T, jnp.arange(n))) / 2


FAMILIES: dict[str, Callable[[Size, Arrays, Arrays], Array]] = {
    loss.__name__: loss for loss in (mlp, convnet, vit, bert, gpt, lstm, clip)
}
