"""Custom functions."""

import gc
import weakref

import pytest

import andon


def function(lib, forward, backward, **more):
    methods = {"forward": forward, "backward": backward, **more}
    return type(
        "Custom", (lib.autograd.Function,), {k: staticmethod(f) for k, f in methods.items()}
    )


def leaf(lib):
    return lib.tensor([1.0, 2.0], dtype=lib.float64, requires_grad=True)


def test_saved_inputs_and_outputs_differentiate_twice(lib):
    def forward(ctx, x, scale):
        assert not lib.is_grad_enabled()
        assert ctx.needs_input_grad == (True, False)
        y = (x * x * scale).exp()
        ctx.save_for_backward(x, None, y)
        ctx.scale = scale
        return y

    def backward(ctx, grad):
        x, _, y = ctx.saved_tensors
        return grad * y * 2 * x * ctx.scale, None

    apply = function(lib, forward, backward).apply
    y = apply(leaf(lib), 0.5)
    assert (type(y.grad_fn).__name__, y.grad_fn.scale) == ("CustomBackward", 0.5)
    assert lib.autograd.gradcheck(apply, (leaf(lib), 0.5))
    assert lib.autograd.gradgradcheck(apply, (leaf(lib), 0.5))


def test_setup_context_sees_defaults(lib):
    custom = function(
        lib,
        lambda x, factor=3: x * factor,
        lambda ctx, grad: (grad * ctx.factor, None),
        setup_context=lambda ctx, inputs, output: setattr(ctx, "factor", inputs[1]),
    )
    x = leaf(lib)
    (custom.apply(x) + custom.apply(x, factor=4)).sum().backward()
    assert x.grad.tolist() == [7, 7]


@pytest.mark.parametrize("materialize", [True, False])
def test_several_outputs(lib, materialize):
    def forward(ctx, x):
        ctx.set_materialize_grads(materialize)
        constant = x.clone()
        ctx.mark_non_differentiable(constant)
        return x * 2, x * 3, constant, "text"

    def backward(ctx, first, second, constant, text):
        assert text is None
        assert second.tolist() == [0, 0] if materialize else second is None
        return first * 2

    x = leaf(lib)
    first, second, constant, text = function(lib, forward, backward).apply(x)
    assert (second.requires_grad, constant.requires_grad, text) == (True, False, "text")
    first.sum().backward()
    assert x.grad.tolist() == [2, 2]


def test_returning_the_input_gives_a_view_with_its_own_history(lib):
    x = leaf(lib)
    y = function(lib, lambda ctx, x: x, lambda ctx, grad: -grad).apply(x)
    (y + 3 * x).sum().backward()
    assert (x.is_leaf, x.grad.tolist()) == (True, [2, 2])
    with pytest.raises(RuntimeError):
        y.add_(1)


def test_mark_dirty_on_a_view(lib):
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    x = leaf(lib)
    y = x * 1
    part = y[1:]
    assert function(lib, forward, lambda ctx, grad: grad * 2).apply(part) is part
    y.sum().backward()
    assert x.grad.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("backward", "error"),
    [
        (lambda ctx, grad: grad, RuntimeError),
        (lambda ctx, grad: (grad, grad), RuntimeError),
        (lambda ctx, grad: (grad.repeat(2), None), RuntimeError),
        (lambda ctx, grad: (1.0, None), RuntimeError),
        (lambda ctx, grad: 1 / 0, ZeroDivisionError),
    ],
)
def test_a_wrong_backward_raises(lib, backward, error):
    y = function(lib, lambda ctx, x, n: x * n, backward).apply(leaf(lib), 2)
    with pytest.raises(error):
        y.sum().backward()


def test_backward_may_run_a_pass_of_its_own(lib):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    def backward(ctx, grad):
        x = ctx.saved_tensors[0].detach().requires_grad_()
        with lib.enable_grad():
            (x**3).backward(grad)
        return x.grad

    x = leaf(lib)
    function(lib, forward, backward).apply(x).sum().backward()
    assert x.grad.tolist() == [3, 12]


def test_once_differentiable(lib):
    backward = lib.autograd.function.once_differentiable(lambda ctx, grad: grad * 2)
    x = leaf(lib)
    y = function(lib, lambda ctx, x: x * 2, backward).apply(x)
    (grad,) = lib.autograd.grad((y * y).sum(), x, create_graph=True)
    assert grad.tolist() == [8, 16]
    with pytest.raises(RuntimeError, match="once_differentiable"):
        grad.sum().backward()


@pytest.mark.parametrize(
    "keep", [lambda ctx, y: ctx.save_for_backward(y), lambda ctx, y: setattr(ctx, "y", y)]
)
def test_keeping_the_output_does_not_leak(keep):
    contexts = []

    def forward(ctx, x):
        contexts.append(weakref.ref(ctx))
        y = x * 2
        keep(ctx, y)
        return y

    function(andon, forward, lambda ctx, grad: grad).apply(leaf(andon))
    gc.collect()
    assert contexts[0]() is None
