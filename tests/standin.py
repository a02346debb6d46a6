"""A stand-in for a GPU: tensors that say they are on the meta device, and hold real values.

As on a card, an operation that mixes them with a CPU tensor fails, and so does `numpy()`.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _foreach_utils
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE, CPU = torch.device("meta"), torch.device("cpu")
aten = torch.ops.aten
# CUDA takes the indices of these from the CPU too.
_INDEXING = aten.index.Tensor, aten.index_put_.default, aten.index_put.default


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, held.shape, dtype=held.dtype, device=DEVICE, **layout
        )
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})

    def __repr__(self):
        return f"OnDevice({self.held})"

    def tolist(self):
        return self.held.tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("numpy() of a tensor that is not on the CPU")
        return self.held.numpy(force=True).copy()


def _run(operation, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    given = any(isinstance(tensor, OnDevice) for tensor in tensors)
    target = kwargs.get("device") or (DEVICE if given else CPU)
    if not given and target != DEVICE:
        return operation(*args, **kwargs)
    checked = [args[0], *args[2:3]] if operation in _INDEXING else tensors
    strays = [
        t for t in checked if isinstance(t, torch.Tensor) and type(t) is not OnDevice and t.ndim
    ]
    if given and strays and operation != aten.copy_.default:
        raise RuntimeError(f"{operation}: expected all tensors to be on the same device")
    plain_args, plain_kwargs = tree_map_only(OnDevice, lambda tensor: tensor.held, (args, kwargs))
    if "device" in kwargs:
        plain_kwargs["device"] = CPU
    result = operation(*plain_args, **plain_kwargs)
    if target == CPU or (operation == aten.copy_.default and not isinstance(args[0], OnDevice)):
        return result
    wrapped = tree_map_only(torch.Tensor, OnDevice, result)
    return return_and_correct_aliasing(operation, args, kwargs, wrapped) if given else wrapped


class _Factories(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})


class _Constructors(TorchFunctionMode):
    """These would leave their values behind on the way to the meta device."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": CPU}).to(DEVICE)
        return function(*args, **kwargs)


@contextmanager
def standing_in():
    """Within the block, the device `cuda` is the stand-in. It has no autocast or inference mode."""
    autocast = torch.autocast

    def choose(name):
        return DEVICE if name == "cuda" else CPU

    with (
        patch("nertagger.training.distributed.choose_device", choose),
        patch("nertagger.tagging.torch_backend.choose_device", choose),
        patch("torch.autocast", lambda *_, **__: autocast("cpu", enabled=False)),
        patch("torch.is_autocast_enabled", lambda *_: False),
        patch("torch.Tensor.pin_memory", lambda tensor: tensor),
        patch(
            "torch.utils._foreach_utils._get_foreach_kernels_supported_devices", lambda: ["meta"]
        ),
        patch("torch.optim.optimizer._get_fused_kernels_supported_devices", lambda: ["meta"]),
        patch.object(_foreach_utils, "_foreach_supported_types", [OnDevice]),
        patch("torch.inference_mode", torch.no_grad),
        _Factories(),
        _Constructors(),
    ):
        yield
