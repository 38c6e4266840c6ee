"""What a trace shows of the model but leaves out of the graph. Finding it needs no weights."""

import gc
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy.core.random
from torch import Tensor
from torch.autograd.function import BackwardCFunction


@dataclass
class Hazards:
    # The libraries whose generators the forward pass drew from.
    draws: set[str] = field(default_factory=set)
    # The classes of autograd.Function that the loss's gradient passes through.
    functions: set[str] = field(default_factory=set)

    @contextmanager
    def watching_generators(self) -> Iterator[None]:
        """A comparison of results would miss a draw that only rarely changes them."""
        states = [(generator, _state_of(generator)) for generator in _generators()]
        yield
        for generator, state in states:
            if _state_of(generator) != state:
                self.draws.add("random" if isinstance(generator, random.Random) else "numpy.random")

    def find_functions(self, loss: Tensor) -> None:
        pending: list[Any] = [loss.grad_fn]
        seen = set()
        while pending:
            node = pending.pop()
            if node is None or node in seen:
                continue
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
            if isinstance(node, BackwardCFunction):
                function = type(node)._forward_cls
                # torch.cond and registered ops are such functions too, but the graph keeps them.
                if not function.__module__.startswith(
                    ("torch._higher_order_ops", "torch._library")
                ):
                    self.functions.add(function.__name__)


def _generators() -> list[Any]:
    """Every generator in the process, but for those with which the tracer reasons about sizes."""
    own = vars(sympy.core.random).values()
    return [
        item
        for item in gc.get_objects()
        if issubclass(type(item), (random.Random, np.random.BitGenerator))
        and not isinstance(item, random.SystemRandom)
        and not any(item is other for other in own)
    ]


def _state_of(generator: Any) -> object:
    if isinstance(generator, random.Random):
        return generator.getstate()
    # Comparing raw draws from a copy works for every kind of NumPy's generators.
    twin = type(generator)(0)
    twin.state = generator.state
    return twin.random_raw(2).tolist(), twin.state.get("has_uint32")
