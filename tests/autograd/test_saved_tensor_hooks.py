"""Hooks that decide how tensors are kept for backward."""

import gc
import threading
import weakref

import pytest

import andon


def as_lists(lib, log):
    def pack(tensor):
        log.append("pack")
        return tensor.tolist()

    def unpack(values):
        log.append("unpack")
        return lib.tensor(values)

    return lib.autograd.graph.saved_tensors_hooks(pack, unpack)


def test_backward_uses_what_unpack_returns(lib):
    x = lib.tensor([1.0, 2.0], requires_grad=True)
    with lib.autograd.graph.saved_tensors_hooks(lambda t: t.shape, lambda s: lib.full(s, 10.0)):
        y = (x * x).sum() * 3
    y.backward()
    assert x.grad.tolist() == [60, 60]


def test_pack_runs_once_in_the_block_and_unpack_in_each_pass(lib):
    log = []
    x = lib.ones(2, requires_grad=True)
    with as_lists(lib, log):
        y = x.exp()
    y = y.sin().sum()
    assert log == ["pack"]
    y.backward(retain_graph=True)
    y.backward()
    assert log == ["pack", "unpack", "unpack"]
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()


def test_second_derivatives_pass_through_packed_leaves_inputs_and_results(lib):
    def second_derivative(x):
        (first,) = lib.autograd.grad((x.sin() * x).exp().sum(), x, create_graph=True)
        return lib.autograd.grad(first.sum(), x)[0]

    x = lib.tensor([0.5, 1.5], requires_grad=True)
    with as_lists(lib, []):
        hooked = second_derivative(x)
    assert lib.equal(hooked, second_derivative(x))


def test_custom_functions_are_hooked_and_see_which_tensors_require_grad(lib):
    class Product(lib.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b, None)
            return a * b

        @staticmethod
        def backward(ctx, grad):
            a, b, nothing = ctx.saved_tensors
            assert (a.requires_grad, b.requires_grad, nothing) == (True, False, None)
            return grad * b, None

    log = []
    x = lib.ones(1, requires_grad=True)
    with as_lists(lib, log):
        y = Product.apply(x, lib.tensor([3.0]))
    y.backward()
    assert (x.grad.tolist(), log) == ([3], ["pack", "pack", "unpack", "unpack"])


def test_only_the_innermost_hooks_of_the_thread_apply(lib):
    outer, inner = [], []
    x = lib.ones(1, requires_grad=True)
    with as_lists(lib, outer):
        with as_lists(lib, inner):
            x.exp()
        thread = threading.Thread(target=x.exp)
        thread.start()
        thread.join()
        assert (outer, inner) == ([], ["pack"])
        x.exp()
    assert outer == ["pack"]


def test_a_large_op_calls_hooks_although_it_has_released_the_gil():
    x = andon.ones(200, 200, requires_grad=True)
    with andon.autograd.graph.saved_tensors_hooks(andon.clone, lambda t: t * 2):
        y = x.exp().sum()
    y.backward()
    assert andon.equal(x.grad, 2 * x.exp())


@pytest.mark.parametrize("runs_backward", [False, True])
def test_what_was_packed_is_freed_with_the_graph(runs_backward):
    class Box:
        def __init__(self, tensor):
            self.tensor = tensor
            boxes.append(weakref.ref(self))

    boxes = []
    gc.disable()
    try:
        with andon.autograd.graph.saved_tensors_hooks(Box, lambda box: box.tensor):
            y = andon.ones(1, requires_grad=True).exp().sin()
        assert [box() is not None for box in boxes] == [True, True]
        if runs_backward:
            y.backward()
        else:
            del y
        assert [box() for box in boxes] == [None, None]
    finally:
        gc.enable()


def test_bad_hooks(lib):
    hooks = lib.autograd.graph.saved_tensors_hooks
    x = lib.ones(2, requires_grad=True)
    with hooks(lambda t: t.mul_(2), lambda t: t), pytest.raises(RuntimeError, match="pack hook"):
        (x * 1).sin()
    with hooks(lambda t: 1 / 0, lambda t: t), pytest.raises(ZeroDivisionError):
        x.sin()
    with hooks(lambda t: "packed", lambda t: t):
        y = x.sin().sum()
    with pytest.raises(TypeError, match="str"):
        y.backward()


def test_misuse_is_named():
    hooks = andon.autograd.graph.saved_tensors_hooks
    with pytest.raises(TypeError, match="must be callable, got int"):
        hooks(print, 1)
    with pytest.raises(RuntimeError, match="must end on the thread"):
        hooks(print, print).__exit__(None, None, None)
    with hooks(lambda t: None, lambda _: andon.ones(3)):
        y = andon.ones(2, requires_grad=True).sin().sum()
    with pytest.raises(RuntimeError, match=r"\[3\]"):
        y.backward()


def test_a_block_applies_in_a_backward_pass_but_cannot_end_there():
    log = []
    x = andon.ones(2, requires_grad=True)
    block, y = as_lists(andon, log), x.sin()
    with block:
        andon.autograd.grad(y.sum(), x, create_graph=True)
        assert "pack" in log
        y.register_hook(lambda _: block.__exit__())
        with pytest.raises(RuntimeError, match="in the backward pass"):
            y.sum().backward()
        log.clear()
        x.exp()
    x.exp()
    assert log == ["pack"]


def recurrent_gradients(kind, changed=None, change=None):
    """With `change` applied to the saved tensor of that number. Also how many were saved."""
    andon.manual_seed(0)
    layer, saved = getattr(andon.nn, kind)(3, 4), []
    with andon.autograd.graph.saved_tensors_hooks(
        lambda tensor: saved.append(tensor.detach()) or len(saved) - 1,
        lambda number: change(saved[number]) if number == changed else saved[number],
    ):
        loss = layer(andon.randn(5, 2, 3))[0].sum()
    return andon.autograd.grad(loss, list(layer.parameters())), len(saved)


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_a_recurrent_layer_takes_back_any_strides_but_no_other_shape_or_dtype(kind):
    expected, count = recurrent_gradients(kind)
    assert count >= 9
    for number in range(count):
        actual, _ = recurrent_gradients(kind, number, lambda t: andon.stack([t, -t], -1)[..., 0])
        assert all(map(andon.equal, actual, expected))
        for change in (lambda t: t[:1], andon.Tensor.half):
            with pytest.raises(RuntimeError, match=r"_rnn_layer \(backward\)"):
                recurrent_gradients(kind, number, change)


def test_a_recurrent_layer_that_was_converted_before_backward():
    layer = andon.nn.LSTM(3, 4)
    loss = layer(andon.randn(5, 2, 3))[0].sum()
    layer.half()
    with pytest.raises(RuntimeError, match=r"w_ih must have the input's dtype"):
        loss.backward()


@pytest.mark.parametrize("pin_memory", [False, True])
def test_save_on_cpu(lib, pin_memory):
    x = lib.tensor([1.0, 2.0], requires_grad=True)
    factor = lib.tensor([3.0, 4.0])
    with lib.autograd.graph.save_on_cpu(pin_memory):
        y = (x * factor).sum()
    factor.zero_()
    y.backward()
    assert x.grad.tolist() == ([3, 4] if pin_memory else [0, 0])
