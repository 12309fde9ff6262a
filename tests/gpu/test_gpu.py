"""What can be shown of the GPU path without a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import thalweg as tw


@pytest.fixture
def torch():
    pytest.importorskip("triton")
    return pytest.importorskip("torch")


def test_the_kernels_match_the_cpu_under_the_interpreter(torch):
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("gpu_checks.py")]
    done = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("name", ["forward", "outputs", "backward", "direct_backward", "sample"])
def test_a_kernel_compiles_for_sm_90(torch, name, tmp_path, monkeypatch):
    import triton
    from triton.backends.compiler import GPUTarget

    from thalweg.gpu import kernels, nade
    from thalweg.kernels.nade.layout import Shape

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel = getattr(kernels, name)
    sizes = (
        nade.sampler_sizes(Shape(784, 500, 783))
        if name == "sample"
        else nade.TILES[0]
        if "UNITS" in kernel.arg_names
        else nade.BLOCK
    )
    sizes = sizes | ({"LEARNS": True} if name == "outputs" else {})
    types = dict.fromkeys(["w", "parts", "states", "errors", "losses", "linked"], "*fp32") | dict.fromkeys(
        sizes, "constexpr"
    )
    types |= {
        "bits": "*i32",
        "closed": "*i32",
        "chosen": "*i64",
        "scale": "fp32",
        "total": "*fp64",
        "seed": "i64",
        "out": "*u8" if name == "sample" else "*fp32",
    }
    signature = {argument: types.get(argument, "i32") for argument in kernel.arg_names}
    # At launch, an argument that equals 1 becomes a constant.
    for ones in ({}, {argument: 1 for argument, kind in signature.items() if kind == "i32"}):
        source = triton.compiler.ASTSource(kernel, signature | dict.fromkeys(ones, "constexpr"), sizes | ones)
        compiled = triton.compile(source, GPUTarget("cuda", 90, 32))
        assert "sm_90" in compiled.asm["ptx"]
        assert compiled.asm["cubin"].startswith(b"\x7fELF")


@pytest.mark.parametrize(
    "name", ["plain", "heavy_ball", "mean_gradient", "mean_update", "adam", "anchored", "sag", "saga"]
)
def test_the_update_compiles_for_sm_90_from_the_rule(torch, name, tmp_path, monkeypatch):
    import triton
    from triton.backends.compiler import GPUTarget

    from thalweg.gpu import updates
    from thalweg.kernels import rules

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    rule = getattr(rules, name)
    constants = {"RULE": updates.for_triton(rule.apply), "SLOTS": rule.slots, "BLOCK": 1024}
    constants |= dict.fromkeys(["AVERAGES", "SCALED", "BOUNDED"], True)
    types = {"penalty": "*fp64", "size": "i32", "terms": "i32", "step": "fp32", "averaging": "fp32"}
    types |= {"constants": ("fp32",) * 7} | dict.fromkeys(constants, "constexpr")
    signature = {argument: types.get(argument, "*fp32") for argument in updates.update.arg_names}
    compiled = triton.compile(
        triton.compiler.ASTSource(updates.update, signature, constants), GPUTarget("cuda", 90, 32)
    )
    assert compiled.asm["cubin"].startswith(b"\x7fELF")


def test_a_usual_batch_fills_a_large_card(torch):
    from thalweg.gpu.nade import tile_for

    tile = tile_for(128, 512, 132)
    assert 132 <= 128 // tile["ROWS"] * 512 // tile["UNITS"] < 2 * 132


def test_asking_for_a_gpu_that_is_not_there(command, monkeypatch):
    if "torch" in sys.modules and sys.modules["torch"].cuda.is_available():
        pytest.skip("there is one")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    status, _, err = command("fit", "digits", "--device", "cuda")
    assert (status, "device='cuda' needs" in err) == (2, True)
    with pytest.raises(tw.InputError, match="'cpu' or 'cuda'"):
        tw.objectives.NADE(np.eye(3), device="tpu")


def test_a_missing_c_compiler_is_named(monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setattr(pytest.importorskip("torch").cuda, "is_available", lambda: True)
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(tw.InputError, match="C compiler"):
        tw.NADE(device="cuda").fit([[0, 1], [1, 0]])
