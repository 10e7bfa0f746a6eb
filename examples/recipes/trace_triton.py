"""Traces a Triton softmax. Afterwards, run `warptape report warptape-captures`."""

import torch
import triton
import triton.language as tl

import warptape
import warptape.triton as wt


@triton.jit
def softmax(source: tl.tensor, result: tl.tensor, columns: tl.constexpr) -> None:
    places = tl.program_id(0) * columns + tl.arange(0, columns)
    with wt.scope("load and find the peak"):
        row = tl.load(source + places)
        peak = tl.max(row)
    with wt.scope("normalize"):
        weights = tl.exp(row - peak)
        tl.store(result + places, weights / tl.sum(weights))


data = torch.randn(1024, 4096, device="cuda")
shares = torch.empty_like(data)
with warptape.Session():
    softmax[1024,](data, shares, 4096)
    torch.cuda.synchronize()
torch.testing.assert_close(shares, data.softmax(1))
