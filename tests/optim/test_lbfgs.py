"""L-BFGS: PyTorch's path through a curved valley, convergence, resuming and failing closures."""

import io

import numpy as np
import pytest

import andon

WOLFE = {"line_search_fn": "strong_wolfe"}
SETTINGS = [
    {"lr": 0.1, "max_iter": 4},
    {"lr": 0.2, "max_iter": 6, "max_eval": 3, "history_size": 2, "maximize": True},
    {"lr": 0.5, "max_iter": 5, "tolerance_change": 0.1},
    WOLFE | {"max_iter": 1},
    WOLFE | {"max_iter": 4, "max_eval": 30},
    WOLFE | {"max_iter": 4, "max_eval": 30, "lr": 1e-3, "history_size": 3},
    WOLFE | {"max_iter": 3, "max_eval": 30, "lr": 300, "maximize": True},
    WOLFE | {"max_iter": 5, "lr": 20, "tolerance_grad": 2},
]
every_setting = pytest.mark.parametrize("options", SETTINGS, ids=str)


class Valley:
    """Rosenbrock's function of a transposed and a 0-dim parameter. A third has no gradient."""

    def __init__(self, lib, options, dtype="float64"):
        values = [lib.tensor([[0.2, -0.5], [0.3, 0.8]]).T, lib.tensor(1.5), lib.ones(2)]
        self.params = [value.to(getattr(lib, dtype)).requires_grad_() for value in values]
        self.optimizer = lib.optim.LBFGS(self.params, **options)
        self.sign = -1 if options.get("maximize") else 1
        self.lib = lib
        self.losses = []

    def __call__(self):
        self.optimizer.zero_grad()
        x = self.lib.cat([self.params[0].flatten(), self.params[1][None]])
        loss = self.sign * (10 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
        loss.backward()
        # PyTorch needs a gradient that it can view as flat.
        self.params[0].grad = self.params[0].grad.contiguous()
        self.losses.append(loss.item())
        return loss

    def run(self, steps):
        return [self.optimizer.step(self).item() for _ in range(steps)]

    def resume(self, other):
        file = io.BytesIO()
        other.lib.save([other.params, other.optimizer.state_dict()], file)
        values, state = self.lib.load(io.BytesIO(file.getvalue()))
        for param, value in zip(self.params, values, strict=True):
            param.detach().copy_(value.detach())
        self.optimizer.load_state_dict(state)
        return self


@every_setting
def test_every_evaluation_matches_pytorch(torch, options):
    ours, theirs = Valley(andon, options), Valley(torch, options)
    np.testing.assert_allclose(ours.run(4), theirs.run(4), 1e-7)
    np.testing.assert_allclose(ours.losses, theirs.losses, 1e-7)
    actual, expected = ours.optimizer.state_dict(), theirs.optimizer.state_dict()
    assert actual["param_groups"] == expected["param_groups"]
    # "al" is scratch space, which PyTorch makes when it is missing.
    assert actual["state"][0].keys() == expected["state"][0].keys() - {"al"}
    for key in "n_iter", "func_evals":
        assert actual["state"][0][key] == expected["state"][0][key]


@every_setting
def test_each_library_resumes_from_the_other(torch, options):
    for source, target in (andon, torch), (torch, andon):
        original = Valley(source, options)
        original.run(2)
        twin = Valley(target, options).resume(original)
        np.testing.assert_allclose(twin.run(3), original.run(3), 1e-6)


@every_setting
def test_a_resumed_run_has_the_same_bits(options):
    original = Valley(andon, options, "float32")
    original.run(2)
    assert Valley(andon, options, "float32").resume(original).run(3) == original.run(3)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_it_finds_the_minimum(lib, dtype):
    valley = Valley(lib, WOLFE | {"max_iter": 1e2}, dtype)
    with lib.no_grad():
        first, last = valley.run(2)
    assert first == valley.losses[0] and last < 1e-7
    assert valley.params[2].tolist() == [1, 1]


def test_the_search_backs_out_of_where_the_loss_is_undefined():
    x = andon.tensor(0.9, requires_grad=True)
    optimizer = andon.optim.LBFGS([x], lr=50, max_eval=60, **WOLFE)

    def closure():
        optimizer.zero_grad()
        loss = -x.log() - (1 - x).log()
        loss.backward()
        return loss

    optimizer.step(closure)
    assert x.item() == pytest.approx(0.5, abs=1e-3)


def test_an_exception_in_a_search_leaves_the_parameters_where_it_began():
    valley = Valley(andon, WOLFE | {"max_iter": 100})
    before = valley.params[0].clone()
    with pytest.raises(ZeroDivisionError):
        valley.optimizer.step(lambda: 1 / 0 if valley.losses else valley())
    assert andon.equal(valley.params[0], before)
    assert valley.run(2)[1] < 1e-7


def test_an_exception_crosses_a_step_that_released_the_gil():
    optimizer = andon.optim.LBFGS([andon.ones(20_000, requires_grad=True)])
    with pytest.raises(ZeroDivisionError):
        optimizer.step(lambda: 1 / 0)


def test_misuse(lib):
    with pytest.raises(RuntimeError, match="strong_wolfe"):
        Valley(lib, {"line_search_fn": "armijo"}).run(1)
    with pytest.raises(TypeError):
        Valley(lib, {}).optimizer.step(lambda: None)


def test_state_of_another_model_is_refused():
    valley = Valley(andon, {"max_iter": 2})
    valley.run(1)
    valley.optimizer.state[valley.params[0]]["d"] = andon.ones(1)
    with pytest.raises(RuntimeError, match=r"7 elements, got shape \[1\]"):
        valley.run(1)
