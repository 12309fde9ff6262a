"""NADE on a GPU: Triton kernels over PyTorch tensors. Neither library is imported until a GPU is asked for."""

import os
import shutil
from typing import Any

from thalweg.core.errors import InputError, require_extra


def uses_gpu(device: Any) -> bool:
    """Refuses a device that is not there."""
    if device == "cpu":
        return False
    if device != "cuda":
        raise InputError(f"device must be 'cpu' or 'cuda', not {device!r}; choose a card with CUDA_VISIBLE_DEVICES")
    for module in ("torch", "triton"):
        require_extra(module, "gpu", "device='cuda'")
    import torch

    if torch_device() == "cuda" and not torch.cuda.is_available():
        cause = "finds no NVIDIA GPU" if torch.version.cuda else "is a build without CUDA"
        raise InputError(f"device='cuda' needs a GPU, and PyTorch {torch.__version__} {cause}. Use device='cpu'.")
    if torch_device() == "cuda" and not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        raise InputError(
            "device='cuda' needs a C compiler, with which Triton builds its launchers. Install gcc, or set CC."
        )
    return True


def torch_device() -> str:
    """Triton's interpreter runs the kernels on ordinary memory."""
    return "cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda"
