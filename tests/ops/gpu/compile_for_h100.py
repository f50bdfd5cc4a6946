"""Compile every kernel as the backend launches it. Triton needs no GPU for that."""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import mangle_type

from pointfill.ops import gpu


def compile_only(kernel, programs, *arguments, num_warps=4, **constants):
    signature = dict(zip(kernel.arg_names, map(mangle_type, arguments), strict=False))
    constants |= {name: None for name, kind in signature.items() if kind == "constexpr"}
    source = ASTSource(kernel, signature | dict.fromkeys(constants, "constexpr"), constants)
    compiled = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": num_warps})
    assert compiled.asm["cubin"]
    print(kernel.__name__)
    for argument in arguments:
        if torch.is_tensor(argument):
            argument.zero_()
    return compiled


if __name__ == "__main__":
    gpu._launch_kernel = compile_only
    points = torch.zeros(1, 512, 3, dtype=getattr(torch, sys.argv[1]))
    lengths = torch.ones(1, dtype=torch.int64)
    full, ragged = gpu.build_index(points), gpu.build_index(points, lengths)
    gpu.search(full, full)
    gpu.search(ragged, ragged)
    squared, indices = gpu.search(ragged, full, 12)
    gpu.find_first_within(ragged, ragged, 12, 1.0)
    gpu.compute_distance_gradients(points, points, indices, squared)
    gpu.sample_farthest(ragged, 8, lengths)
    gpu._run_bidding_round(points, points, squared[..., 0], squared[:, 0, 0])
