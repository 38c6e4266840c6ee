"""The least that a training step of each benchmark's model must compute and move, in bf16.

It follows from the architecture alone, by the rules in docs/gpu.md. Tensors of one value for each
token or channel are left out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

HALF, FULL = 2, 4

# The optimizer reads the gradient, reads and writes the weight and its own state, and writes the
# weight's 16-bit copy. Clipping reads the gradient once more, for its norm.
UPDATE_BYTES = {"adamw": 7 * FULL + HALF, "sgd": 5 * FULL + HALF}


@dataclass
class Work:
    flops: float = 0
    bytes_in_libraries: float = 0
    bytes_outside_libraries: float = 0
    # No part of the least: what it takes to write attention's dropout for cuDNN, in each direction.
    bytes_of_masks: float = 0
    parameters: int = 0

    def move(self, elements: int, *, forward: int, backward: int) -> None:
        """Generated kernels move so many bytes for each of the elements."""
        self.bytes_outside_libraries += elements * (forward + backward)

    def product(self, inputs: int, weights: int, outputs: int, uses: int, passes: int = 3) -> None:
        """A product or a convolution, and its two gradients. Each weight is used `uses` times."""
        self.flops += passes * 2 * weights * uses
        self.bytes_in_libraries += passes * HALF * (inputs + weights + outputs) + HALF * weights

    def linear(self, tokens: int, inputs: int, outputs: int, *, bias: bool = True) -> None:
        """The library adds the bias, and the kernel that makes the result's gradient sums it."""
        self.parameters += inputs * outputs + bias * outputs
        self.product(tokens * inputs, inputs * outputs, tokens * outputs, tokens)

    def attention(
        self, queries: int, keys: int, keys_seen: float, width: int, key_width: int
    ) -> None:
        self.flops += 3 * 4 * queries * keys_seen * width
        self.bytes_in_libraries += 3 * HALF * 2 * (queries * width + keys * key_width)

    def add_and_norm(self, tokens: int, width: int, *, bias: bool = True) -> None:
        """Adds a branch to the f32 residual stream, and writes the sum and its 16-bit norm. The
        backward pass reads the sum and the gradients of both, and writes those of both terms."""
        self.parameters += (1 + bias) * width
        self.move(tokens * width, forward=2 * FULL + 2 * HALF, backward=3 * FULL + 2 * HALF)

    def bias_gradient(self, elements: int) -> None:
        """Of a result whose gradient goes from one library call straight to the next."""
        self.move(elements, forward=0, backward=HALF)

    def exact_gelu(self, elements: int) -> None:
        self.move(elements, forward=2 * HALF, backward=3 * HALF)

    def tanh_gelu(self, elements: int) -> None:
        """The products around it do this form: one also writes its input, and one reads that."""
        self.bytes_in_libraries += 2 * HALF * elements
        self.bias_gradient(elements)

    def embedding(self, tokens: int, rows: int, width: int) -> None:
        """Its rows are read in the first norm's kernel, in place of a branch. The gradient of the
        stream is read once, and added to that of the tied head in the rows that occur."""
        self.parameters += rows * width
        self.move(tokens * width, forward=0, backward=FULL)
        self.move(min(tokens, rows) * width, forward=0, backward=2 * FULL)

    def tied_head(self, tokens: int, width: int, classes: int) -> None:
        """One kernel reads the logits, and writes their gradient."""
        self.product(tokens * width, width * classes, tokens * classes, tokens)
        self.move(tokens * classes, forward=HALF, backward=HALF)

    def encoder(
        self,
        tokens: int,
        read: int,
        keys_seen: float,
        args: dict[str, Any],
        gelu: Callable[[int], None],
    ) -> None:
        """The layers of GPT-2, BERT and ViT, with the norm that comes before or after them all.
        The last layer needs only the `read` tokens, but for its keys and values."""
        width = args["width"]
        hidden = args.get("mlp_width", 4 * width)
        for queries in [tokens] * (args["depth"] - 1) + [read]:
            if queries == tokens:
                self.linear(tokens, width, 3 * width)
            else:
                self.linear(tokens, width, 2 * width)
                self.linear(queries, width, width)
            self.bias_gradient((queries + 2 * tokens) * width)
            self.attention(queries, tokens, keys_seen, width, width)
            if args.get("dropout"):
                self.bytes_of_masks += 2 * HALF * args["heads"] * queries * keys_seen
            self.linear(queries, width, width)
            self.add_and_norm(queries, width)
            self.linear(queries, width, hidden)
            gelu(queries * hidden)
            self.linear(queries, hidden, width)
            self.add_and_norm(queries, width)
        self.outer_norm(tokens, width)

    def outer_norm(self, tokens: int, width: int, *, bias: bool = True) -> None:
        """The stream's two ends lack one sum between them: the first norm has no stream to read
        and no branch's gradient to write, and the last no gradient of the stream to read."""
        self.add_and_norm(tokens, width, bias=bias)
        self.move(tokens * width, forward=-FULL, backward=-HALF - FULL)


def gpt2(work: Work, batch: int, shapes: dict[str, list[int]], args: dict[str, Any]) -> None:
    length, width = shapes["input_ids"][0], args["width"]
    tokens = batch * length
    work.embedding(tokens, args["vocabulary"], width)
    work.parameters += args["context"] * width
    work.encoder(tokens, tokens, length / 2, args, work.tanh_gelu)
    work.tied_head(tokens, width, args["vocabulary"])


def bert(work: Work, batch: int, shapes: dict[str, list[int]], args: dict[str, Any]) -> None:
    length, width = shapes["input_ids"][0], args["width"]
    tokens, predicted = batch * length, batch * shapes["masked_positions"][0]
    work.embedding(tokens, args["vocabulary"], width)
    work.parameters += (args["context"] + 2) * width
    work.encoder(tokens, predicted + batch, length, args, work.exact_gelu)
    work.linear(batch, width, width)
    work.linear(batch, width, 2)
    work.linear(predicted, width, width)
    work.exact_gelu(predicted * width)  # With the head's norm in the same kernel.
    work.parameters += 2 * width + args["vocabulary"]
    work.tied_head(predicted, width, args["vocabulary"])


def vit(work: Work, batch: int, shapes: dict[str, list[int]], args: dict[str, Any]) -> None:
    channels, side, _ = shapes["image"]
    width, patches = args["width"], (side // args["patch"]) ** 2
    pixels, filters = batch * channels * side**2, width * channels * args["patch"] ** 2
    work.move(pixels, forward=FULL + HALF, backward=0)
    work.product(pixels, filters, batch * patches * width, batch * patches, passes=2)
    work.parameters += filters + (patches + 3) * width
    length = patches + 1
    work.encoder(batch * length, batch, length, args, work.exact_gelu)
    work.linear(batch, width, args["classes"])


def llama(work: Work, batch: int, shapes: dict[str, list[int]], args: dict[str, Any]) -> None:
    length, width, hidden = shapes["input_ids"][0], args["width"], args["mlp_width"]
    tokens, key_width = batch * length, width // args["heads"] * args["kv_heads"]
    work.embedding(tokens, args["vocabulary"], width)
    for _ in range(args["depth"]):
        work.linear(tokens, width, width + 2 * key_width, bias=False)
        work.move(tokens * (width + key_width), forward=2 * HALF, backward=2 * HALF)  # Rotation.
        work.attention(tokens, tokens, length / 2, width, key_width)
        work.linear(tokens, width, width, bias=False)
        work.add_and_norm(tokens, width, bias=False)
        work.linear(tokens, width, 2 * hidden, bias=False)
        work.move(tokens * hidden, forward=3 * HALF, backward=5 * HALF)  # SwiGLU.
        work.linear(tokens, hidden, width, bias=False)
        work.add_and_norm(tokens, width, bias=False)
    work.outer_norm(tokens, width, bias=False)
    work.tied_head(tokens, width, args["vocabulary"])


def resnet(work: Work, batch: int, shapes: dict[str, list[int]], args: dict[str, Any]) -> None:
    """Batch norm needs two passes in each direction, since its sums run over the whole batch."""

    def convolve(inputs: int, outputs: int, size: int, side: int, stride: int = 1) -> int:
        """With its batch norm's first pass. Returns the number of elements of the result."""
        weights, positions = inputs * outputs * size**2, batch * (side // stride) ** 2
        read = positions * inputs * min(size, stride) ** 2
        passes = 2 if inputs == channels else 3  # The image needs no gradient.
        work.product(read, weights, positions * outputs, positions, passes)
        work.parameters += weights + 2 * outputs
        work.move(positions * outputs, forward=HALF, backward=0)
        return positions * outputs

    channels, side, _ = shapes["image"]
    work.move(batch * channels * side**2, forward=FULL + HALF, backward=0)
    # The stem's norm is applied inside the pool, which notes in one byte where each maximum lay.
    # Both backward passes read that, and the two gradients of the pool's result.
    stem = convolve(channels, args["width"], 7, side, 2)
    work.move(stem, forward=HALF, backward=3 * HALF)
    work.move(stem // 4, forward=HALF + 1, backward=2 * (2 * HALF + 1))
    inputs, side = args["width"], side // 4
    for stage, depth in enumerate(args["depths"]):
        width = args["width"] * 2**stage
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            inner = convolve(inputs, width, 1, side) + convolve(width, width, 3, side, stride)
            work.move(inner, forward=2 * HALF, backward=5 * HALF)
            # The block's end also reads the shortcut. Its first backward pass reads two gradients,
            # the norm's input and the ReLU's result, and writes the shortcut's gradient.
            end = convolve(width, 4 * width, 1, side // stride)
            work.move(end, forward=3 * HALF, backward=8 * HALF)
            if block == 0:
                shortcut = convolve(inputs, 4 * width, 1, side, stride)
                work.move(shortcut, forward=0, backward=3 * HALF)
            inputs, side = 4 * width, side // stride
    work.linear(batch, inputs, args["classes"])


MODELS = {"gpt2": gpt2, "bert": bert, "vit": vit, "llama": llama, "resnet": resnet}


def least_work(recipe: dict[str, Any]) -> Work:
    """Of a recipe that states all its model's sizes."""
    shapes = {
        name: [int(size) for size in spec.partition("[")[2].rstrip("]").split(",") if size]
        for name, spec in recipe["data"]["shapes"].items()
    }
    model = recipe["model"]["source"].rpartition("/")[2].removesuffix(".dt")
    work = Work()
    MODELS[model](work, recipe["data"]["batch_size"], shapes, recipe["model"]["args"])
    clipping = FULL if "clip_grad_norm" in recipe["train"] else 0
    update = UPDATE_BYTES[recipe["optimizer"]["name"]] + clipping
    work.bytes_outside_libraries += work.parameters * update
    return work
