"""Builds a sample's tensors, with the same elements in either library."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from .specs import ANYWHERE, DTYPE, FLOATS, Args, Index, Lib, T

LAYOUTS = ("transposed", "strided", "padded", "channels_last", "mixed")
KINK_MARGIN = 0.02


@dataclass(frozen=True)
class Case:
    """A sample, and how to build it."""

    sample: Args
    dtype: str
    layout: str = "contiguous"
    #: Values to scatter over the floating tensors.
    sprinkle: tuple = ()
    grad: bool = False

    def __str__(self):
        notes = [self.dtype, self.layout]
        notes += [f"with {self.sprinkle}"] * bool(self.sprinkle) + ["requiring grad"] * self.grad
        return f"{self.sample} [{', '.join(notes)}]"


def random_floats(rng, shape, domain, distinct, kinks):
    low, high, least = (*domain, 0)[:3]
    count = math.prod(shape)
    unit = (rng.permutation(count) + 0.4) / max(count, 1) if distinct else rng.random(count)
    values = low + unit * (high - low)
    if least:
        values += np.copysign(least, values) * (1 - np.abs(values) / max(-low, high))
    for kink in kinks:
        values[np.abs(values - kink) < KINK_MARGIN] += 2 * KINK_MARGIN
    return values.reshape(shape)


def random_integers(rng, shape, domain, dtype):
    low, high, least = (*domain, 0)[:3]
    low = max(math.ceil(low), 0) if dtype in ("uint8", "bool") else math.ceil(low)
    high = min(math.floor(high), 1) if dtype == "bool" else math.floor(high)
    values = rng.integers(min(low, high), high + 1, shape)
    return np.where(np.abs(values) < least, high, values)


@lru_cache(maxsize=256)
def elements(spec, dtype, domain, kinks, position):
    rng = np.random.default_rng([position, *spec.shape])
    if spec.values is not None:
        return np.array(spec.values)
    if dtype in FLOATS:
        return random_floats(rng, spec.shape, domain, spec.distinct, kinks)
    if not spec.distinct:
        return random_integers(rng, spec.shape, domain, dtype)
    if not isinstance(spec, Index):
        return rng.permutation(spec.numel).reshape(spec.shape)
    shape = list(spec.shape)
    shape[spec.dim] = domain[1] + 1
    return rng.random(shape).argsort(spec.dim).take(range(spec.shape[spec.dim]), spec.dim)


def strides_for(shape, layout):
    """The strides and the offset that lay `shape` out in the named way."""
    inner_first = list(reversed(range(len(shape))))
    if layout == "transposed":
        inner_first.reverse()
    elif layout == "channels_last" and len(shape) > 2:
        inner_first.insert(0, inner_first.pop(-2))
    strides = [0] * len(shape)
    stride = 2 if layout == "strided" else 1
    for dim in inner_first:
        strides[dim] = stride
        stride *= max(shape[dim], 1) + (layout == "padded")
    return strides, int(layout in ("strided", "padded")), stride


def to_tensor(lib, array, dtype, layout="contiguous"):
    array = np.array(array).astype("float32" if dtype == "bfloat16" else dtype)
    if layout == "contiguous":
        # NumPy gives an empty array zero strides, which the copy would otherwise keep.
        plain = lib.contiguous_format
        return lib.from_numpy(array).to(getattr(lib, dtype), copy=True, memory_format=plain)
    strides, offset, extent = strides_for(array.shape, layout)
    # The gaps hold a value that shows in the result of a kernel that reads them.
    memory = np.full(offset + extent, np.nan if dtype in FLOATS else 99).astype(array.dtype)
    byte_strides = [stride * array.itemsize for stride in strides]
    np.lib.stride_tricks.as_strided(memory[offset:], array.shape, byte_strides)[...] = array
    flat = lib.from_numpy(memory).to(getattr(lib, dtype), copy=True)
    return flat.as_strided(array.shape, strides, offset).detach()


def build(lib, op, case):
    """The case's arguments in `lib`, and the tensors among them."""
    tensors = []

    def make(spec):
        if spec is DTYPE:
            return getattr(lib, case.dtype)
        if isinstance(spec, Lib):
            return spec.source(lib) if callable(spec.source) else getattr(lib, spec.source)
        if not isinstance(spec, T):
            return spec
        position = len(tensors)
        dtype = spec.dtype or case.dtype
        domain = op.domain
        if isinstance(domain, list):
            domain = domain[position] if position < len(domain) else None
        array = elements(spec, dtype, spec.domain or domain or ANYWHERE, tuple(op.kinks), position)
        if case.sprinkle and dtype in FLOATS and not spec.finite and spec.numel:
            array = array.copy()
            places = np.random.default_rng(position).permutation(spec.numel)[: len(case.sprinkle)]
            array.flat[places] = case.sprinkle[: len(places)]
        layout = case.layout
        if layout == "mixed":
            layout = ("contiguous", "transposed", "strided")[position % 3]
        tensor = to_tensor(lib, array, dtype, layout)
        if case.grad and spec.grad and dtype in FLOATS:
            tensor.requires_grad_(True)
        tensors.append(tensor)
        return tensor

    return case.sample.map(make), tensors
