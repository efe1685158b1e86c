import pytest


@pytest.mark.parametrize(
    ("options", "weight", "mean"),
    [
        (lambda swa: {}, 4, 8),
        (lambda swa: {"use_buffers": True}, 4, 4),
        (lambda swa: {"avg_fn": swa.get_ema_avg_fn(0.75)}, 3.125, 8),
        (
            lambda swa: {"multi_avg_fn": swa.get_ema_multi_avg_fn(0.75), "use_buffers": True},
            3.125,
            3.125,
        ),
        (lambda swa: {"multi_avg_fn": swa.get_swa_multi_avg_fn()}, 4, 8),
    ],
)
def test_averages_by_hand(lib, options, weight, mean):
    model = lib.nn.BatchNorm1d(1)
    averaged = lib.optim.swa_utils.AveragedModel(model, **options(lib.optim.swa_utils))
    for value in 1, 3, 8:
        lib.nn.init.constant_(model.weight, value)
        model.running_mean.fill_(value)
        averaged.update_parameters(model)
    state = averaged.state_dict()
    assert state["module.weight"].item() == pytest.approx(weight)
    assert state["module.running_mean"].item() == pytest.approx(mean)
    assert state["n_averaged"] == 3 and model.weight.item() == 8


def test_update_bn_measures_the_whole_loader(lib):
    model = lib.nn.BatchNorm1d(1, momentum=0.3).eval()
    model.running_mean.fill_(50)
    lib.optim.swa_utils.update_bn(
        [(lib.tensor([[0.0], [2.0]]), "label"), lib.tensor([[3.0], [7.0]])], model
    )
    assert (model.running_mean.item(), model.running_var.item()) == (3, 5)
    assert model.momentum == 0.3 and not model.training
