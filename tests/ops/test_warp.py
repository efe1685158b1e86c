import math

import pytest

import andon
from andon.nn import functional as F
from harness import FLOATS, WIDE_FLOATS, Args, Op, Raises, T

IMAGE, VOLUME = T(2, 3, 4, 5), T(1, 2, 3, 1, 4)
# Wide enough to be reflected twice.
POINTS = T(2, 3, 4, 2, domain=(-3.5, 3.5), finite=True)
POINTS_3D = T(1, 2, 2, 3, 3, domain=(-1.4, 1.4), finite=True)

OPS = [
    Op(
        "grid_sampler",
        dtypes=FLOATS,
        samples=[
            Args(*tensors, interpolation, padding, align_corners)
            for tensors, count in [((IMAGE, POINTS), 3), ((VOLUME, POINTS_3D), 2)]
            for interpolation in range(count)
            for padding in range(3)
            for align_corners in (False, True)
        ],
        large=[Args(T(3, 9, 31, 37), T(3, 45, 51, 2, domain=(-1.2, 1.2)), 0, 0, False)],
        errors=[
            Raises(RuntimeError, T(2, 3, 4), T(2, 3, 1), 0, 0, False, match="4-D or 5-D"),
            Raises(RuntimeError, IMAGE, T(1, 3, 4, 2), 0, 0, False, match="batch size"),
            Raises(RuntimeError, IMAGE, T(2, 3, 4, 3), 0, 0, False, match="2 coordinates"),
            Raises(RuntimeError, VOLUME, POINTS_3D, 2, 0, False, match="bicubic"),
        ],
        # PyTorch rounds the coordinates of half types, and so reads other pixels.
        differs=["float16", "bfloat16"],
        skip={"nonfinite": "a pixel with a weight of 0 may or may not be read"},
        slack=4,
    ),
    Op(
        "nn.functional.affine_grid",
        skip={"autocast": "coordinates stay in float32"},
        dtypes=FLOATS,
        samples=[
            Args(T(2, 2, 3), (2, 1, 3, 4)),
            Args(T(1, 3, 4), (1, 2, 2, 1, 3)).only(WIDE_FLOATS),
        ],
        kwargs=[{"align_corners": False}, {"align_corners": True}],
        errors=[
            Raises(ValueError, T(1, 2, 4), (1, 1, 2, 2), False, match=r"\[N, 2, 3\]"),
            Raises(ValueError, T(1, 2, 3), (1, 1, 2, 0), False, match="sizes must be"),
            Raises(NotImplementedError, T(1, 2, 3), (1, 1, 2), False, match="4 or 5 dims"),
            Raises(RuntimeError, T(2, 2, 3), (1, 1, 2, 2), False, match="1 matrices"),
        ],
        covers=["affine_grid_generator"],
        slack={"float16": 2, "bfloat16": 2},
    ),
]


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("align_corners", [False, True])
def test_a_mirror_matrix_flips_the_image(lib, mode, align_corners):
    x = lib.arange(24.0).view(1, 2, 3, 4)
    theta = lib.tensor([[[-1.0, 0, 0], [0, 1, 0]]])
    grid = lib.nn.functional.affine_grid(theta, x.shape, align_corners)
    y = lib.nn.functional.grid_sample(x, grid, mode, "border", align_corners)
    assert lib.allclose(y, x.flip(-1), atol=1e-4)


@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("value", [math.nan, math.inf, -1e30])
def test_a_wild_point_spoils_no_other(padding_mode, value):
    grid = andon.tensor([[[[value, 0.0], [0.0, 0.0]]]])
    y = F.grid_sample(andon.ones(1, 1, 3, 3), grid, "bilinear", padding_mode, False)
    assert y[0, 0, 0, 1].item() == 1


@pytest.mark.parametrize("option", ["mode", "padding_mode"])
def test_an_unknown_mode_is_refused(lib, option):
    x = lib.ones(1, 1, 2, 2)
    with pytest.raises(ValueError, match="'wrap'"):
        lib.nn.functional.grid_sample(x, x, align_corners=False, **{option: "wrap"})
