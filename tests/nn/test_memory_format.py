"""Channels-last tensors get PyTorch's strides, and the bits of contiguous ones."""

import pytest

import andon


def last(lib, dims):
    return lib.channels_last if dims == 2 else lib.channels_last_3d


def batch(lib, dims, kind):
    lib.manual_seed(0)
    x = lib.randn(2, 16, *(6, 4, 8)[-dims:])
    if kind == "contiguous":
        return x[:, :8].contiguous()
    x = x.contiguous(memory_format=last(lib, dims))[:, :8]
    return x if kind == "sliced" else x.contiguous(memory_format=last(lib, dims))


def named(lib, stem, x):
    return getattr(lib.nn.functional, f"{stem}{x.dim() - 2}d")


def filters(lib, x):
    return lib.linspace(-1, 1, 64 * 3 ** (x.dim() - 2)).sin().view(8, 8, *(3,) * (x.dim() - 2))


def linear_mode(x):
    return "bilinear" if x.dim() == 4 else "trilinear"


def padded(mode):
    return lambda lib, x: lib.nn.functional.pad(x, (1, 2) * (x.dim() - 2), mode)


LAYERS = {
    "conv": lambda lib, x: named(lib, "conv", x)(x, filters(lib, x), padding=1),
    "conv_transpose": lambda lib, x: named(lib, "conv_transpose", x)(x, filters(lib, x), stride=2),
    "max_pool": lambda lib, x: named(lib, "max_pool", x)(x, 2),
    "avg_pool": lambda lib, x: named(lib, "avg_pool", x)(x, 3, 1, 1),
    "adaptive_avg_pool": lambda lib, x: named(lib, "adaptive_avg_pool", x)(x, 3),
    "global_pool": lambda lib, x: named(lib, "adaptive_avg_pool", x)(x, 1),
    "adaptive_max_pool": lambda lib, x: named(lib, "adaptive_max_pool", x)(x, 3),
    "nearest": lambda lib, x: lib.nn.functional.interpolate(x, 7),
    "linear": lambda lib, x: lib.nn.functional.interpolate(x, 7, mode=linear_mode(x)),
    **{mode: padded(mode) for mode in ("constant", "reflect", "replicate", "circular")},
    "cat": lambda lib, x: lib.cat([x, x], 1),
    "channel_shuffle": lambda lib, x: lib.channel_shuffle(x, 2),
    "pixel_shuffle": lambda lib, x: lib.pixel_shuffle(x, 2) if x.dim() == 4 else x + 1,
    "pixel_unshuffle": lambda lib, x: lib.pixel_unshuffle(x, 2) if x.dim() == 4 else x + 1,
    "batch_norm": lambda lib, x: lib.nn.functional.batch_norm(x, None, None, training=True),
    "batch_norm_eval": lambda lib, x: lib.nn.functional.batch_norm(x, lib.ones(8), lib.ones(8)),
    "relu": lambda lib, x: x.relu(),
}
each_layer = pytest.mark.parametrize("name", LAYERS)
each_rank = pytest.mark.parametrize("dims", [2, 3])


@each_layer
@each_rank
@pytest.mark.parametrize("kind", ["contiguous", "last", "sliced"])
def test_results_have_pytorchs_strides(torch, name, dims, kind):
    ours, theirs = (LAYERS[name](lib, batch(lib, dims, kind)) for lib in (andon, torch))
    assert ours.stride() == theirs.stride()


@each_layer
@each_rank
def test_the_layout_changes_no_bit(name, dims):
    def passes(kind):
        x = batch(andon, dims, kind).requires_grad_()
        y = LAYERS[name](andon, x)
        grad = andon.empty_like(y).copy_(andon.randn(y.shape))
        return y, *andon.autograd.grad(y, x, grad)

    assert all(map(andon.equal, passes("last"), passes("contiguous")))


CONVERSIONS = {
    "contiguous": lambda lib, x, f: x.contiguous(memory_format=f),
    "to": lambda lib, x, f: x.to(memory_format=f),
    "to_dtype": lambda lib, x, f: x.to(lib.float64, memory_format=f),
    "to_device": lambda lib, x, f: x.to("cpu", copy=True, memory_format=f),
    "cpu": lambda lib, x, f: x.cpu(memory_format=f),
    "half": lambda lib, x, f: x.half(memory_format=f),
    "clone": lambda lib, x, f: x.clone(memory_format=f),
    "empty": lambda lib, x, f: lib.empty(x.shape, memory_format=f),
    "empty_out": lambda lib, x, f: lib.empty(x.shape, memory_format=f, out=lib.empty(0)),
    "resize_": lambda lib, x, f: lib.empty(0).resize_(x.shape, memory_format=f),
    "resize_as_": lambda lib, x, f: lib.empty(0).resize_as_(x, memory_format=f),
    "full_like": lambda lib, x, f: lib.full_like(x, 2, memory_format=f),
    "randint_like": lambda lib, x, f: lib.randint_like(x, 5, memory_format=f),
    **{
        name: lambda lib, x, f, name=name: getattr(lib, name)(x, memory_format=f)
        for name in ("empty_like", "zeros_like", "ones_like", "rand_like", "randn_like")
    },
}
FORMATS = ["contiguous_format", "preserve_format", "channels_last", "channels_last_3d"]
SHAPES = [(2, 3, 4, 5), (2, 1, 4, 5), (2, 3, 1, 1), (1, 1, 1, 1), (2, 3, 2, 1, 4), (3, 4, 5)]


def layouts_after(lib, convert):
    for shape in SHAPES:
        dense = lib.ones(shape[0], *shape[2:], shape[1]).movedim(-1, 1)
        for x in (lib.ones(shape), dense):
            for name in FORMATS:
                try:
                    y = convert(lib, x, getattr(lib, name))
                except RuntimeError:
                    yield shape, x.stride(), name, "refused"
                    continue
                flags = [y.is_contiguous(memory_format=getattr(lib, f)) for f in FORMATS]
                # PyTorch's `to` returns some tensors unchanged that are not in the format asked for.
                if shape == (3, 4, 5) and name == "contiguous_format" and x is dense:
                    continue
                yield shape, x.stride(), name, y.stride(), y is x, flags


@pytest.mark.parametrize("name", CONVERSIONS)
def test_a_memory_format_argument_gives_pytorchs_layout(torch, name):
    convert = CONVERSIONS[name]
    for ours, theirs in zip(
        layouts_after(andon, convert), layouts_after(torch, convert), strict=True
    ):
        assert ours == theirs


def test_to_makes_a_transposed_tensor_contiguous():
    assert andon.ones(2, 3).t().to(memory_format=andon.contiguous_format).is_contiguous()


def trained(lib, memory_format):
    """A small network after two steps, and its first layer's last result."""
    nn = lib.nn
    lib.manual_seed(0)
    net = nn.Sequential(
        nn.Conv2d(1, 8, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 9, 3, padding=1, padding_mode="reflect"),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.ConvTranspose2d(9, 4, 2),
        nn.AdaptiveAvgPool2d(1),
    ).to(memory_format=memory_format)
    optimizer = lib.optim.Adam(net.parameters())
    x = lib.randn(3, 1, 12, 10)
    for _ in range(2):
        optimizer.zero_grad()
        net(x).square().sum().backward()
        optimizer.step()
    return net, net[0](x)


def test_a_converted_module_computes_and_trains_in_that_format(torch):
    def strides(lib):
        net, features = trained(lib, lib.channels_last)
        return features.stride(), [
            (p.stride(), p.grad.squeeze().stride()) for p in net.parameters()
        ]

    assert strides(andon) == strides(torch)


def test_a_converted_module_trains_to_the_same_bits():
    nets = [trained(andon, f)[0] for f in (andon.channels_last, andon.contiguous_format)]
    for a, b in zip(*(net.parameters() for net in nets), strict=True):
        assert andon.equal(a, b) and andon.equal(a.grad, b.grad)
