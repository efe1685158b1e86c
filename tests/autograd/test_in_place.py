"""In-place writes to tensors and to their views."""

import random

import pytest

import andon

VIEWS = [
    lambda x: x,
    lambda x: x[0] if x.dim() > 1 else x[:],
    lambda x: x[..., ::2],
    lambda x: x.narrow(0, len(x) // 2, len(x) - len(x) // 2),
    lambda x: x.transpose(0, -1),
    lambda x: x.unsqueeze(1),
    lambda x: x.diagonal() if x.dim() > 1 else x.view(-1),
]
WRITES = [
    lambda x, w: x.mul_(w),
    lambda x, w: x.add_(w, alpha=2),
    lambda x, w: x.copy_(w),
    lambda x, w: x.tanh_(),
    lambda x, w: x.relu_(),
    lambda x, w: x.zero_(),
    lambda x, w: x.fill_(w),
    lambda x, w: x.pow_(2),
    lambda x, w: x.masked_fill_(x > 0.5, 0.25),
]


def random_program(lib, seed, x, w):
    """Takes views of one base and writes through them, then reads them all."""
    rng = random.Random(seed)
    base = x * 1 if rng.random() < 0.7 else lib.full((3, 4), 0.3, dtype=lib.float64)
    tensors = [base]
    for _ in range(6):
        tensors.append(rng.choice(VIEWS)(rng.choice(tensors)))
        if rng.random() < 0.5:
            rng.choice(WRITES)(rng.choice(tensors), w)
    return sum((i + 1) * (t * t).sum() for i, t in enumerate(tensors)) + (x * w).sum()


def inputs(lib):
    x = lib.linspace(-1, 1.1, 12, dtype=lib.float64).view(3, 4).clone().requires_grad_()
    return x, lib.tensor(0.7, dtype=lib.float64, requires_grad=True)


def gradients(lib, seed):
    x, w = inputs(lib)
    try:
        return [g.tolist() for g in lib.autograd.grad(random_program(lib, seed, x, w), (x, w))]
    except RuntimeError as error:
        # PyTorch also refuses a few programs that are valid.
        assert lib is not andon or "modified by an inplace operation" in str(error)
        return None


def test_random_programs_agree_with_finite_differences():
    differentiable = [seed for seed in range(60) if gradients(andon, seed) is not None]
    assert len(differentiable) > 30
    for seed in differentiable:
        program = lambda x, w, seed=seed: random_program(andon, seed, x, w)  # noqa: E731
        assert andon.autograd.gradcheck(program, inputs(andon))
        assert andon.autograd.gradgradcheck(program, inputs(andon))


def test_random_programs_match(torch):
    for seed in range(300):
        ours, theirs = gradients(andon, seed), gradients(torch, seed)
        if theirs is not None:
            assert ours[1] == pytest.approx(theirs[1]), seed
            assert ours[0] == [pytest.approx(row) for row in theirs[0]], seed


def test_a_write_through_a_view_reaches_the_base_and_earlier_views(lib):
    x = lib.tensor([1.0, 2.0], requires_grad=True)
    base = lib.zeros(2, 2)
    column = base[:, 1]
    base[0] = x * 3
    assert (base.grad_fn.name().split("::")[-1], column.requires_grad) == ("CopySlices", True)
    column.sum().backward()
    assert x.grad.tolist() == [0, 3]


@pytest.mark.parametrize("alias", [lambda y: y, lambda y: y.view(-1), lambda y: y.detach()])
def test_a_changed_saved_tensor_is_an_error(lib, alias):
    y = lib.ones(1, requires_grad=True).exp()
    alias(y).add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_data_goes_unseen(lib):
    x = lib.ones(1, requires_grad=True)
    y = x * x
    x.data.mul_(3)
    y.backward()
    assert (x.grad.item(), x._version) == (6, 0)
    x.data = lib.zeros(2, dtype=lib.float64)
    assert (x.shape, x.dtype, x.requires_grad) == ((2,), lib.float64, True)


def test_writes_that_autograd_cannot_follow_are_refused(lib):
    x = lib.ones(2, requires_grad=True)
    y = x * 1
    with lib.no_grad():
        unrecorded = y[0]
    for target in (x, x[0], y.unbind()[0], unrecorded):
        with pytest.raises(RuntimeError):
            target.add_(1)
    assert x.tolist() == y.tolist() == [1, 1]


def test_retained_gradient_follows_the_new_value(lib):
    y = lib.ones(1, requires_grad=True) * 1
    y.retain_grad()
    y.mul_(5).backward()
    assert y.grad.item() == 1


def test_shape_changes_in_place_keep_the_history(lib):
    x = lib.ones(2, 3, requires_grad=True)
    y = (x * 2).t_().unsqueeze_(0)
    (y * lib.arange(2.0)).sum().backward()
    assert (y.shape, x.grad.tolist()) == ((1, 3, 2), [[0, 0, 0], [2, 2, 2]])
