import pytest

import andon
from andon.nn import functional as F
from harness import FLOATS, HALVES, WIDE_FLOATS, Args, Op, Raises, T

BYTES = (*FLOATS, "uint8")
SHAPES = {1: (2, 3, 7), 2: (2, 2, 5, 7), 3: (1, 2, 3, 5, 4)}
LARGE = {1: (5, 23, 700), 2: (3, 19, 37, 53), 3: (2, 3, 11, 23, 19)}
# Each grows one dim and shrinks another.
SIZES = {1: [(16,), (3,)], 2: [(11, 3), (2, 14)], 3: [(8, 2, 7)]}
FACTORS = {1: (1.7,), 2: (0.7, 2.6), 3: (1.7, 0.7, 2.3)}


def row(name, dims, aligns=True, dtypes=FLOATS, **fields):
    x = T(*SHAPES[dims], domain=None if aligns else (0, 100))
    options = [(False,), (True,)] if aligns else [()]
    large = [int(n * f) for n, f in zip(LARGE[dims][2:], FACTORS[dims], strict=True)]
    return Op(
        name,
        dtypes=dtypes,
        samples=[
            *(Args(x, size, *option) for size in SIZES[dims] for option in options),
            Args(x, None, *options[0], FACTORS[dims]),
        ],
        large=[Args(T(*LARGE[dims]), large, *options[0])],
        errors=[
            Raises(RuntimeError, x, (0,) * dims, *options[0], match="output_size"),
            Raises(RuntimeError, T(*SHAPES[dims][1:]), (2,) * dims, *options[0], match="batch dim"),
            Raises(RuntimeError, x, None, *options[0], None, match="exactly one"),
        ],
        **fields,
    )


def resample(lib, x, size):
    if lib.__name__ == "torch":
        return lib.ops.aten.upsample_bicubic2d(x, size, False, 1.5, None)
    return lib._C._ops._resample(x, size, "cubic", False, None, 1.5, None)


IMAGE = T(2, 2, 5, 7)
OPS = [
    *(
        row(f"{stem}{dims}d", dims, aligns=False, dtypes=BYTES)
        for stem in ("upsample_nearest", "_upsample_nearest_exact")
        for dims in (1, 2, 3)
    ),
    row("upsample_linear1d", 1),
    row("upsample_bilinear2d", 2, dtypes=BYTES),
    row("upsample_trilinear3d", 3),
    row("upsample_bicubic2d", 2, dtypes=BYTES),
    *(
        # PyTorch refuses half types here.
        row(f"_upsample_{name}2d_aa", 2, dtypes=BYTES, differs=HALVES, skip=skip)
        for name, skip in [
            ("bilinear", None),
            ("bicubic", None),
            ("lanczos", {"nonfinite": "the filter's zeros are exact here, and not in PyTorch"}),
        ]
    ),
    Op(
        "_resample",
        call=resample,
        dtypes=BYTES,
        samples=[Args(IMAGE, (7, 4))],
        covers=["_resample_backward"],
    ),
    Op(
        "nn.functional.interpolate",
        dtypes=BYTES,
        samples=[
            Args(IMAGE, scale_factor=2),
            Args(IMAGE, 6, mode="nearest-exact"),
            Args(IMAGE, scale_factor=(1.5, 0.5), mode="bilinear"),
            Args(IMAGE, scale_factor=1.5, mode="bicubic", recompute_scale_factor=True),
            Args(IMAGE, scale_factor=(1.1, 1.3), mode="bicubic").only(FLOATS),
            Args(IMAGE, (1, 9), mode="bilinear", align_corners=True),
            *(
                Args(IMAGE, 3, mode=mode, antialias=True).only((*WIDE_FLOATS, "uint8"))
                for mode in ("bilinear", "bicubic", "lanczos")
            ),
            *(
                Args(T(*shape), scale_factor=0.7, mode="area").only(FLOATS)
                for shape in SHAPES.values()
            ),
            Args(T(1, 1, 1), 4, mode="linear").only(FLOATS),
            Args(T(*SHAPES[3]), scale_factor=1.5, mode="trilinear").only(FLOATS),
        ],
        errors=[
            Raises(ValueError, IMAGE, match="exactly one"),
            Raises(ValueError, IMAGE, 2, 2, match="exactly one"),
            Raises(ValueError, IMAGE, (2, 2, 2), match="each of the 2 spatial dims"),
            Raises(ValueError, IMAGE, scale_factor=(2,), match="scale_factor must have"),
            Raises(ValueError, IMAGE, 2, align_corners=False, match="takes no align_corners"),
            Raises(ValueError, IMAGE, 2, antialias=True, match="antialias"),
            Raises(ValueError, IMAGE, 2, mode="lanczos", match="antialias=True"),
            Raises(ValueError, IMAGE, 2, recompute_scale_factor=True, match="not a size"),
            Raises(NotImplementedError, IMAGE, 2, mode="cubic", match="got 'cubic'"),
            Raises(NotImplementedError, IMAGE, 2, mode="linear", match="needs a 3-D input"),
            Raises(NotImplementedError, T(3, 3), 2, match="3-D, 4-D or 5-D"),
            Raises(TypeError, IMAGE, (2.0, 2.0)),
            Raises(RuntimeError, T(1, 0, 3, 3), 2, match="channel"),
            *(
                Raises(RuntimeError, IMAGE, scale_factor=factor)
                for factor in (0.1, -1.0, float("nan"), 1e300)
            ),
        ],
        covers=["_interpolate"],
    ),
]

METHODS = [
    {"mode": "nearest"},
    {"mode": "nearest-exact"},
    {"mode": "bilinear"},
    {"mode": "bilinear", "align_corners": True},
    {"mode": "bicubic"},
    *({"mode": mode, "antialias": True} for mode in ("bilinear", "bicubic", "lanczos")),
]
each_method = pytest.mark.parametrize(
    "method", METHODS, ids=lambda m: "-".join(map(str, m.values()))
)


@each_method
@pytest.mark.parametrize("size", [(31, 224), (224, 45)], ids=str)
def test_a_photograph_is_resized_as_pytorch_does(torch, method, size):
    def resized(lib, dtype):
        lib.manual_seed(0)
        pixels = lib.randint(256, (1, 120, 333, 3), dtype=lib.uint8).permute(0, 3, 1, 2)
        return lib.nn.functional.interpolate(pixels.to(getattr(lib, dtype)), size, **method).numpy()

    assert (resized(andon, "uint8") == resized(torch, "uint8")).all()
    assert abs(resized(andon, "float32") - resized(torch, "float32")).max() < 1e-3


@each_method
def test_a_plane_has_the_same_bits_alone_and_among_many(method):
    andon.manual_seed(0)
    x = andon.randn(3, 37, 3, 21, requires_grad=True)
    whole = F.interpolate(x, (70, 13), **method)
    alone = F.interpolate(x[2:, 5:6], (70, 13), **method)
    assert andon.equal(alone, whole[2:, 5:6])
    grad = andon.randn(whole.shape)
    (all_grads,) = andon.autograd.grad(whole, x, grad)
    (one_grad,) = andon.autograd.grad(alone, x, grad[2:, 5:6])
    assert andon.equal(one_grad[2, 5], all_grads[2, 5])


@each_method
def test_an_unchanged_size_copies_even_infinities(method):
    x = andon.tensor([[[[1.0, float("inf")], [-0.5, 2.0]]]])
    y = F.interpolate(x, 2, **method)
    assert andon.equal(x, y) and y.data_ptr() != x.data_ptr()


@pytest.mark.parametrize("name", ["upsample", "upsample_nearest", "upsample_bilinear"])
def test_the_old_names_warn_and_interpolate(lib, name):
    with pytest.warns(UserWarning, match="deprecated"):
        y = getattr(lib.nn.functional, name)(lib.tensor([[[[0.0, 3.0]]]]), (1, 4))
    expected = [0, 1, 2, 3] if name == "upsample_bilinear" else [0, 0, 3, 3]
    assert y.flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["nearest", "linear", "cubic", "lanczos-aa"])
@pytest.mark.parametrize("scale", [2.0**-40, 2.0**40])
def test_a_scale_far_from_the_sizes_reads_inside_the_input(name, scale):
    x = andon.ones(1, 1, 3, 3)
    assert andon._C._ops._resample(x, (5, 2), name, False, None, scale, scale).isfinite().all()


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "lanczos"])
def test_a_column_is_resized_as_pytorch_resizes_a_row(torch, mode):
    """PyTorch's own result for a width of 1 is not that of the transposed image."""
    values = [3.0, -1.0, 4.0, 1.0, -5.0]
    row = torch.tensor(values).view(1, 1, 1, 5)
    expected = torch.nn.functional.interpolate(row, (1, 8), mode=mode, antialias=True)
    actual = F.interpolate(andon.tensor(values).view(1, 1, 5, 1), (8, 1), mode=mode, antialias=True)
    assert actual.flatten().tolist() == pytest.approx(expected.flatten().tolist(), abs=1e-5)
