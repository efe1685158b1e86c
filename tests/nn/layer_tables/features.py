"""Norms, bags, distances, and the less common activations, dropouts and losses."""

from . import IMAGE, ROWS, SIGNAL, case

VOLUME = (2, 4, 3, 2, 5)


def randn(*shapes):
    return lambda lib: [lib.randn(shape) for shape in shapes]


def signed(*shapes):
    """Those tensors, and a label of 1 or -1 for each row."""
    return lambda lib: [*randn(*shapes)(lib), lib.randint(2, shapes[0][:1]) * 2 - 1]


def distributions(lib):
    return [lib.randn(ROWS).log_softmax(1), lib.randn(ROWS).softmax(1)]


def counts(lib):
    return [lib.rand(ROWS) + 0.1, lib.randint(6, ROWS).float()]


def gaussians(lib):
    return [lib.randn(ROWS), lib.randn(ROWS), lib.rand(5) + 0.1]


def classified(lib):
    return [lib.randn(ROWS), lib.randint(4, (5,))]


def labelled(lib):
    return [lib.randn(ROWS), lib.randint(2, ROWS)]


def listed(lib):
    return [lib.randn(ROWS), lib.randint(-1, 4, ROWS)]


def speech(lib):
    lengths = [lib.tensor([9, 7, 2]), lib.tensor([3, 4, 1])]
    return [lib.randn(9, 3, 5).log_softmax(2), lib.randint(1, 4, (3, 4)), *lengths]


def words(lib):
    return [lib.randn(6, 16), lib.tensor([0, 9, 3, 4, 7, 8])]


def row_bags(lib):
    return [lib.randint(6, (3, 4))]


def ragged_bags(lib):
    return [lib.randint(6, (9,)), lib.tensor([0, 2, 2, 9])]


def weighted_bags(lib):
    return [*ragged_bags(lib), lib.rand(9)]


def class_weights(lib):
    return lib.rand(4)


def cityblock(lib):
    return lambda a, b: (a - b).abs().sum(1)


TRIPLET = randn(ROWS, ROWS, ROWS)

CASES = [
    case("GroupNorm", IMAGE, 2, 4),
    case("GroupNorm", SIGNAL, 4, 4, 0.1, affine=False),
    case("GroupNorm", ROWS, 1, 4, bias=False),
    case("InstanceNorm1d", SIGNAL, 4),
    case("InstanceNorm1d", (4, 9), 4, momentum=None, track_running_stats=True),
    case("InstanceNorm2d", IMAGE, 4, 0.1, 0.3, affine=True, track_running_stats=True),
    case("InstanceNorm3d", VOLUME, 4, affine=True, bias=False),
    case("RMSNorm", IMAGE, 6),
    case("RMSNorm", IMAGE, (7, 6), 0.1, elementwise_affine=False),
    case("LocalResponseNorm", IMAGE, 3),
    case("LocalResponseNorm", SIGNAL, 2, alpha=0.5, beta=0.6, k=2.0),
    case("EmbeddingBag", row_bags, 6, 5),
    case("EmbeddingBag", row_bags, 6, 5, max_norm=1.5, norm_type=1, include_last_offset=True),
    case("EmbeddingBag", ragged_bags, 6, 5, mode="max", padding_idx=-2),
    case("EmbeddingBag", ragged_bags, 6, 5, include_last_offset=True, padding_idx=1),
    case("EmbeddingBag", weighted_bags, 6, 5, mode="sum"),
    case("Bilinear", randn(ROWS, (5, 3)), 4, 3, 6),
    case("Bilinear", randn(SIGNAL, (2, 4, 3)), 9, 3, 2, bias=False),
    case("CosineSimilarity", randn(IMAGE, IMAGE)),
    case("CosineSimilarity", randn(ROWS, (4,)), -1, 1.5),
    case("PairwiseDistance", randn(ROWS, ROWS)),
    case("PairwiseDistance", randn(ROWS, ROWS), 3, 0.1, keepdim=True),
    case("RReLU", IMAGE),
    case("RReLU", ROWS, 0.2, 0.7, inplace=True),
    case("Softsign", ROWS),
    case("Softmax2d", IMAGE),
    case("Softmax2d", SIGNAL),
    # Masks differ from PyTorch's, so these drop nothing or everything.
    case("Dropout3d", VOLUME, 0.0),
    case("Dropout3d", IMAGE, 1.0, inplace=True),
    case("FeatureAlphaDropout", IMAGE, 0.0),
    case("FeatureAlphaDropout", IMAGE, 1.0),
    case("HuberLoss", randn(ROWS, ROWS)),
    case("HuberLoss", randn(ROWS, ROWS), "none", 0.4),
    case("KLDivLoss", distributions, reduction="batchmean"),
    case("KLDivLoss", randn(ROWS, ROWS), reduction="sum", log_target=True),
    case("PoissonNLLLoss", counts),
    case("PoissonNLLLoss", counts, False, True, eps=0.1, reduction="none"),
    case("GaussianNLLLoss", gaussians),
    case("GaussianNLLLoss", gaussians, full=True, eps=0.5, reduction="sum"),
    case("SoftMarginLoss", signed((5,)), reduction="none"),
    case("MultiLabelSoftMarginLoss", labelled),
    case("MultiLabelSoftMarginLoss", labelled, class_weights, reduction="none"),
    case("MarginRankingLoss", signed((9,), (9,)), 0.5),
    case("HingeEmbeddingLoss", signed((9,)), 0.5, reduction="sum"),
    case("CosineEmbeddingLoss", signed(ROWS, ROWS), -0.5, reduction="none"),
    case("MultiMarginLoss", classified),
    case("MultiMarginLoss", classified, 2, 0.5, class_weights, reduction="none"),
    case("MultiLabelMarginLoss", listed, reduction="sum"),
    case("TripletMarginLoss", TRIPLET),
    case("TripletMarginLoss", TRIPLET, 2.0, 3.0, 0.1, True, reduction="none"),
    case("TripletMarginWithDistanceLoss", TRIPLET),
    case(
        "TripletMarginWithDistanceLoss",
        TRIPLET,
        distance_function=cityblock,
        margin=3.0,
        swap=True,
        reduction="none",
    ),
    case("AdaptiveLogSoftmaxWithLoss", words, 16, 10, [4, 8]),
    case("AdaptiveLogSoftmaxWithLoss", words, 16, 10, [1, 4, 9], 1.5, head_bias=True),
    case("CTCLoss", speech),
    case("CTCLoss", speech, 4, "none", zero_infinity=True),
]
