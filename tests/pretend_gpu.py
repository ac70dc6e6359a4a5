"""A pretend GPU, named `gpu`. Its tensors hold real numbers, and an operation that mixes them with the CPU's fails.

Registering a device lasts for the life of a process, so only a process of its own should import this.
"""

import os
from contextlib import contextmanager
from typing import ClassVar
from unittest.mock import patch

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


class Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]


backend_registration._setup_privateuseone_for_python_backend("gpu", backend_module=Backend())
torch.accelerator.empty_cache = lambda: None  # It has no allocator.
GPU, aten = torch.device("gpu", 0), torch.ops.aten
LIBRARY = torch.library.Library("_", "IMPL")
LIBRARY.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")  # `Calls` does the casting.

COPIES = {aten.copy_.default, aten._to_copy.default}
INDEXING = {aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default}
ATTENTION = functional.scaled_dot_product_attention
IN_HALF = {functional.linear, torch.matmul, torch.Tensor.matmul, torch.Tensor.__matmul__, torch.conv1d, ATTENTION}
IN_FP32 = {functional.layer_norm, functional.softmax, torch.Tensor.softmax, torch.Tensor.log_softmax}
WITHOUT_A_KERNEL = {torch.lstm, torch.conv1d, ATTENTION}  # torch picks theirs by the kind of device.


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, numbers):
        layout = {"strides": numbers.stride(), "storage_offset": numbers.storage_offset(), "dtype": numbers.dtype}
        with torch.inference_mode(numbers.is_inference()):
            tensor = torch.Tensor._make_wrapper_subclass(cls, numbers.shape, device=GPU, **layout)
        tensor.numbers = numbers
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return compute(operation, args, kwargs or {})

    def __tensor_flatten__(self):
        return ["numbers"], None

    @staticmethod
    def __tensor_unflatten__(inner, *description):
        return OnGpu(inner["numbers"])

    def __reduce_ex__(self, protocol):
        return self.numbers.__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        return self.clone()

    def __repr__(self):
        return f"OnGpu({self.numbers})"

    def untyped_storage(self):
        return self.numbers.untyped_storage()

    def data_ptr(self):
        return self.numbers.data_ptr()

    def tolist(self):
        return self.numbers.tolist()

    def numpy(self):
        raise TypeError("can't convert gpu:0 device type tensor to numpy")


def is_gpu(device):
    return device is not None and torch.device(device).type == "gpu"


def tensors_in(*arguments):
    return [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, torch.Tensor)]


def refuse_to_mix(operation, tensors):
    """As on CUDA, a single number may come from the CPU."""
    if any(tensor.dim() and not isinstance(tensor, OnGpu) for tensor in tensors):
        raise RuntimeError(f"Expected all tensors to be on the same device, but {operation} found gpu:0 and cpu")


def compute(operation, args, kwargs):
    tensors = tensors_in(args, kwargs)
    target = next((leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.device)), None)
    from_gpu = any(isinstance(tensor, OnGpu) for tensor in tensors)
    if not from_gpu and not is_gpu(target):
        return operation(*args, **kwargs)
    if from_gpu and operation not in COPIES:
        refuse_to_mix(operation, tensors_in(args[0], args[2:]) if operation in INDEXING else tensors)
    plain_args, plain_kwargs = tree_map_only(OnGpu, lambda tensor: tensor.numbers, (args, kwargs))
    plain_args, plain_kwargs = tree_map_only(torch.device, lambda _: torch.device("cpu"), (plain_args, plain_kwargs))
    result = operation(*plain_args, **plain_kwargs)
    if operation._schema.is_mutable and args and result is plain_args[0]:
        return args[0]
    return tree_map_only(torch.Tensor, OnGpu, result) if target is None or is_gpu(target) else result


class Operations(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return compute(operation, args, kwargs or {})


class Calls(TorchFunctionMode):
    """What a real device does above the level of single operations."""

    precisions: ClassVar = set()  # Of the linear layers that ran on the GPU.

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function in (torch.tensor, torch.as_tensor) and is_gpu(kwargs.get("device")):
            return function(*args, **kwargs | {"device": "cpu"}).to(GPU)
        if not args or not isinstance(args[0], OnGpu):
            return function(*args, **kwargs)
        if function is torch.Tensor.new_tensor:
            return torch.tensor(args[1], dtype=kwargs.get("dtype", args[0].dtype)).to(GPU)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            index = torch.tensor(args[1], dtype=torch.long) if isinstance(args[1], list) else args[1]
            return function(args[0], index, *(torch.as_tensor(v, dtype=args[0].dtype).to(GPU) for v in args[2:]))
        if torch.is_autocast_enabled("gpu") and function in IN_HALF | IN_FP32:
            dtype = torch.get_autocast_dtype("gpu") if function in IN_HALF else torch.float32
            args, kwargs = tree_map_only(OnGpu, lambda t: t.to(dtype) if t.is_floating_point() else t, (args, kwargs))
        if function is functional.linear:
            self.precisions.add(args[0].dtype)
        if function in WITHOUT_A_KERNEL:
            refuse_to_mix(function, tensors_in(args, kwargs))
            args, kwargs = tree_map_only(OnGpu, lambda tensor: tensor.cpu(), (args, kwargs))
            return tree_map_only(torch.Tensor, lambda tensor: tensor.to(GPU), function(*args, **kwargs))
        return function(*args, **kwargs)


@contextmanager
def as_the_default(precision):
    """The workbench and Trainer both take the pretend GPU, where they would take CUDA."""
    from squad_workbench.networks import devices

    usable = devices._usable_device
    with (
        patch.dict(os.environ, ACCELERATE_TORCH_DEVICE="gpu:0"),
        patch("transformers.training_args.is_torch_bf16_gpu_available", lambda: True),
        patch("accelerate.accelerator.is_bf16_available", lambda *args: True),
        patch.object(devices, "_default_device", lambda: "gpu:0"),
        patch.object(devices, "_usable_device", lambda name: usable("gpu:0" if name == "gpu" else name)),
        patch.object(devices, "_fastest_precision", lambda device: precision),
        torch.autograd.set_multithreading_enabled(False),
        Operations(),
        Calls(),
    ):
        Calls.precisions.clear()
        yield
