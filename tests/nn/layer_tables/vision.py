"""Layers over volumes, and those that pad, resize and rearrange images."""

import math

from . import IMAGE, SIGNAL, case

VOLUME = (2, 4, 5, 4, 6)
BY_DIMS = {1: SIGNAL, 2: IMAGE, 3: VOLUME}


def pooled(dims, *output_size):
    def inputs(lib):
        pool = getattr(lib.nn.functional, f"max_pool{dims}d")
        return [*pool(lib.randn(BY_DIMS[dims]), 2, return_indices=True), *output_size]

    return inputs


CASES = [
    case("Conv3d", VOLUME, 4, 6, (3, 2, 3), stride=(2, 1, 2), padding=1, groups=2),
    case("Conv3d", VOLUME[1:], 4, 2, 2, padding="same", dilation=(3, 1, 1), bias=False),
    *(
        case("Conv3d", VOLUME, 4, 3, 3, padding=(2, 0, 1), padding_mode=mode)
        for mode in ("reflect", "replicate", "circular")
    ),
    case("ConvTranspose3d", VOLUME, 4, 2, 3, stride=2, padding=1, output_padding=(1, 0, 1)),
    case("ConvTranspose3d", lambda lib: [lib.randn(VOLUME), (11, 8, 13)], 4, 2, 2, 2, groups=2),
    case("MaxPool3d", VOLUME, 2),
    case("MaxPool3d", VOLUME, (3, 2, 2), 2, 1, 2, return_indices=True, ceil_mode=True),
    case("AvgPool3d", VOLUME, 3, 2, 1, count_include_pad=False),
    case("AvgPool3d", VOLUME, 2, ceil_mode=True, divisor_override=5),
    case("AdaptiveAvgPool3d", VOLUME, (2, None, 4)),
    case("AdaptiveMaxPool3d", VOLUME, 3, return_indices=True),
    case("MaxUnpool1d", pooled(1, SIGNAL), 2),
    case("MaxUnpool2d", pooled(2), 2),
    case("MaxUnpool2d", pooled(2, IMAGE[2:]), (2, 2), 2),
    case("MaxUnpool3d", pooled(3, VOLUME), 2),
    case("LPPool1d", SIGNAL, 2, 3, 2),
    case("LPPool2d", IMAGE, 4.0, (2, 3), ceil_mode=True),
    case("LPPool2d", IMAGE, -math.inf, 2),
    case("LPPool3d", VOLUME, 2, 2),
    case("LPPool3d", VOLUME, math.inf, 2, 1),
    *(
        case(f"{kind}Pad{dims}d", shape, padding, *value)
        for dims, shape in BY_DIMS.items()
        for padding in (1, (2, 0, -1, 3, 1, 2)[: 2 * dims])
        for kind, *value in [
            ("Constant", 2),
            ("Zero",),
            ("Reflection",),
            ("Replication",),
            ("Circular",),
        ]
    ),
    case("Upsample", SIGNAL, 13, mode="linear"),
    case("Upsample", IMAGE, scale_factor=2),
    case("Upsample", IMAGE, None, (1.7, 0.6), "bicubic", False, True),
    case("Upsample", VOLUME, (3, 7, 6), mode="trilinear", align_corners=True),
    case("Upsample", VOLUME, scale_factor=0.7, mode="area"),
    case("UpsamplingNearest2d", IMAGE, (9, 4)),
    case("UpsamplingBilinear2d", IMAGE, scale_factor=(2, 3)),
    case("PixelShuffle", IMAGE, 2),
    case("PixelUnshuffle", (2, 3, 6, 9), 3),
    case("ChannelShuffle", (2, 6, 5), 2),
    case("Unfold", IMAGE, (3, 2), 2, 1, (1, 2)),
    case("Fold", (2, 8, 12), (4, 5), 2),
]
