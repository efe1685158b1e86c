"""What the table of layers does not show of the norms, bags and less common losses."""

import pytest


@pytest.mark.parametrize(
    ("error", "misuse"),
    [
        (ValueError, lambda nn, x, i: nn.GroupNorm(3, 4)),
        (ValueError, lambda nn, x, i: nn.GroupNorm(3, 3)(x)),
        (RuntimeError, lambda nn, x, i: nn.GroupNorm(1, 3)(x[0])),
        (ValueError, lambda nn, x, i: nn.InstanceNorm2d(3)(x)),
        (ValueError, lambda nn, x, i: nn.InstanceNorm1d(3)(x[..., None])),
        (ValueError, lambda nn, x, i: nn.InstanceNorm1d(2, affine=True)(x)),
        (RuntimeError, lambda nn, x, i: nn.RMSNorm(2)(x)),
        (ValueError, lambda nn, x, i: nn.Softmax2d()(x)),
        (ValueError, lambda nn, x, i: nn.Bilinear(0, 1, 1)),
        (RuntimeError, lambda nn, x, i: nn.MarginRankingLoss()(x, x, x[0])),
        (ValueError, lambda nn, x, i: nn.MultiMarginLoss(p=3)),
        (ValueError, lambda nn, x, i: nn.MultiMarginLoss(weight=x)),
        (ValueError, lambda nn, x, i: nn.TripletMarginLoss(margin=0)),
        (ValueError, lambda nn, x, i: nn.TripletMarginWithDistanceLoss(margin=0)),
        (ValueError, lambda nn, x, i: nn.KLDivLoss(reduction="total")(x, x)),
        (ValueError, lambda nn, x, i: nn.GaussianNLLLoss()(x, x, -1.0)),
        (AssertionError, lambda nn, x, i: nn.EmbeddingBag(3, 2, padding_idx=3)),
        (AssertionError, lambda nn, x, i: nn.EmbeddingBag(3, 2, _weight=x)),
        (ValueError, lambda nn, x, i: nn.EmbeddingBag(3, 2, mode="min")(i)),
        (ValueError, lambda nn, x, i: nn.EmbeddingBag(3, 2)(i[0])),
        (ValueError, lambda nn, x, i: nn.EmbeddingBag(3, 2)(i, i[0])),
        (ValueError, lambda nn, x, i: nn.EmbeddingBag(3, 2)(i[None])),
        (ValueError, lambda nn, x, i: nn.EmbeddingBag(3, 2, None, 2, True, "max")(i)),
        (ValueError, lambda nn, x, i: nn.EmbeddingBag(3, 2, mode="sum")(i, None, x[0])),
        (NotImplementedError, lambda nn, x, i: nn.EmbeddingBag(3, 2)(i, None, x)),
        (RuntimeError, lambda nn, x, i: nn.EmbeddingBag(2, 2)(i)),
        (ValueError, lambda nn, x, i: nn.AdaptiveLogSoftmaxWithLoss(3, 5, [])),
        (ValueError, lambda nn, x, i: nn.AdaptiveLogSoftmaxWithLoss(3, 5, [2, 2])),
        (ValueError, lambda nn, x, i: nn.AdaptiveLogSoftmaxWithLoss(3, 5, [5])),
        (RuntimeError, lambda nn, x, i: nn.AdaptiveLogSoftmaxWithLoss(3, 2, [1], 1)(x, i[:, 2])),
        (RuntimeError, lambda nn, x, i: nn.AdaptiveLogSoftmaxWithLoss(3, 5, [1], 1)(x, i[0])),
        (IndexError, lambda nn, x, i: nn.Embedding(2, 2)(i)),
    ],
)
def test_bad_settings_and_inputs(lib, error, misuse):
    with pytest.raises(error):
        misuse(lib.nn, lib.ones(1, 3), lib.tensor([[0, 1, 2]]))


def test_what_is_rarely_meant_gets_a_warning(lib):
    F, x = lib.nn.functional, lib.ones(2, 3, 4)
    with pytest.warns(UserWarning, match="num_features"):
        lib.nn.InstanceNorm1d(5)(x)
    with pytest.warns(UserWarning, match="batchmean"):
        assert F.kl_div(x, x).item() == -1
    with pytest.warns(UserWarning, match="dropout3d"):
        F.dropout3d(x)
    with pytest.warns(UserWarning, match="eps"):
        F.gumbel_softmax(x, eps=1.0)


@pytest.mark.parametrize("shape", [(20, 10, 1, 1, 5), (200, 1, 1, 5)])
def test_dropout3d_drops_whole_channels(lib, shape):
    lib.manual_seed(0)
    rows = lib.nn.Dropout3d(0.75)(lib.ones(shape)).reshape(200, 5).tolist()
    assert {tuple(row) for row in rows} == {(0,) * 5, (4,) * 5}


def test_the_weighted_mean_of_huber_loss_divides_by_the_count(lib):
    x = lib.tensor([1.0, 3.0])
    assert lib.nn.functional.huber_loss(x, x * 0, weight=x).item() == 4


def test_a_pretrained_bag_is_frozen_and_keeps_its_padding_row(lib):
    table = lib.eye(3)
    layer = lib.nn.EmbeddingBag.from_pretrained(table, mode="sum", padding_idx=1)
    assert layer(lib.tensor([[0, 1, 0]])).tolist() == [[2, 0, 0]]
    assert not layer.weight.requires_grad and lib.equal(layer.weight, lib.eye(3))
    assert lib.nn.EmbeddingBag.from_pretrained(table, freeze=False).weight.requires_grad


def test_an_instance_norm_is_not_a_batch_norm(lib):
    """Scripts freeze or convert the layers of that class."""
    assert not isinstance(lib.nn.InstanceNorm2d(3), lib.nn.modules.batchnorm._BatchNorm)


def test_an_adaptive_softmax_gives_one_distribution_in_three_ways(lib):
    lib.manual_seed(0)
    layer = lib.nn.AdaptiveLogSoftmaxWithLoss(16, 10, [3, 6], 2.0)
    x, target = lib.randn(40, 16) * 5, lib.arange(40) % 10
    log_probs = layer.log_prob(x)
    assert lib.allclose(log_probs.exp().sum(1), lib.ones(40))
    assert lib.allclose(layer(x, target).output, log_probs[lib.arange(40), target], atol=1e-5)
    assert layer(x[7], target[7]).output.item() == pytest.approx(log_probs[7, 7].item(), abs=1e-5)
    predicted = layer.predict(x)
    assert lib.equal(predicted, log_probs.argmax(1)) and predicted.min() < 3 <= predicted.max()


def test_cosine_embedding_loss_promotes_its_inputs(lib):
    a, b = lib.tensor([1.0, 0.0]), lib.tensor([3.0, 4.0], dtype=lib.float64)
    loss = lib.nn.functional.cosine_embedding_loss(a, b, lib.tensor(1))
    assert loss.dtype == lib.float64 and loss.item() == pytest.approx(0.4)
