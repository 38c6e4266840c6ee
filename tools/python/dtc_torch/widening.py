"""Makes a 16-bit model quick on a processor without instructions for such numbers."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

NARROW = (torch.bfloat16, torch.float16)
PRODUCTS = {
    "aten::addmm",
    "aten::baddbmm",
    "aten::bmm",
    "aten::convolution",
    "aten::convolution_backward",
    "aten::mm",
}


def wide_products(tensors: Iterable[Tensor]) -> AbstractContextManager[Any]:
    """If any of the tensors has 16 bits, products in the block are computed in f32 and rounded.

    PyTorch's own 16-bit products can be a hundred times slower. Only one product's operands are
    widened at a time, so the model needs no more memory.
    """
    return _WideProducts() if any(x.dtype in NARROW for x in tensors) else nullcontext()


class _WideProducts(TorchDispatchMode):
    supports_higher_order_operators = True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.name() not in PRODUCTS or args[0].dtype not in NARROW or not args[0].is_cpu:
            return func(*args, **kwargs or {})
        results = func(*pytree.tree_map_only(Tensor, Tensor.float, args), **kwargs or {})
        return pytree.tree_map_only(Tensor, lambda x: x.to(args[0].dtype), results)
