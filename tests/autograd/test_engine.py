"""Backward passes, hooks and modes."""

import gc
import subprocess
import sys
import threading
import weakref

import pytest

import andon


def leaf(lib, *values):
    return lib.tensor([float(value) for value in values], requires_grad=True)


def test_gradients_add_up_over_paths_and_passes(lib):
    x = leaf(lib, 1, 2)
    for _ in range(2):
        y = x * x
        (y + y + x).sum().backward()
    assert x.grad.tolist() == [10, 18]


def test_gradients_of_two_leaves_never_share_memory(lib):
    a, b, given = leaf(lib, 1), leaf(lib, 2), lib.ones(1)
    (a + b).backward(given)
    a.grad += 1
    assert (a.grad.item(), b.grad.item(), given.item()) == (2, 1, 1)


def test_a_gradient_has_the_layout_and_dtype_of_its_leaf(lib):
    x = lib.ones(2, 3).t().requires_grad_()
    (x.double() * lib.ones(4, 3, 2)).sum().backward()
    assert (x.grad.stride(), x.grad.dtype, x.grad[0, 0].item()) == ((1, 3), lib.float32, 4)


def test_a_second_pass_needs_retain_graph(lib):
    x = leaf(lib, 3)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.item() == 12
    with pytest.raises(RuntimeError, match="a second time"):
        y.backward()


def test_grad_leaves_dot_grad_alone_and_goes_to_any_order(lib):
    x = leaf(lib, 2)
    y = x**4
    for expected in (32, 48, 48, 24):
        (y,) = lib.autograd.grad(y, x, create_graph=True)
        assert y.item() == expected
    assert x.grad is None


def test_grad_runs_only_what_leads_to_the_inputs(lib):
    x, other = leaf(lib, 2), leaf(lib, 3)
    middle, side = x * 2, other * 2
    side.register_hook(lambda grad: pytest.fail("off the path"))
    grads = lib.autograd.grad(middle * side, [middle, x])
    assert [g.item() for g in grads] == [6, 12]


def test_unused_inputs(lib):
    x, unused = leaf(lib, 2), leaf(lib, 3)
    assert lib.autograd.grad(x * 2, [unused], allow_unused=True) == (None,)
    assert lib.autograd.grad(x * 2, [unused], materialize_grads=True)[0].item() == 0
    with pytest.raises(RuntimeError, match="not have been used"):
        lib.autograd.grad(x * 2, [unused])


def test_backward_to_chosen_inputs(lib):
    a, b = leaf(lib, 2), leaf(lib, 3)
    middle = a * b
    (middle * 5).backward(inputs=[a, middle])
    assert (a.grad.item(), b.grad, middle.grad.item()) == (15, None, 5)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda lib: lib.ones(1).backward(),
        lambda lib: leaf(lib, 1, 2).backward(),
        lambda lib: leaf(lib, 1, 2).backward(lib.ones(3)),
        lambda lib: leaf(lib, 1).backward(inputs=[]),
        lambda lib: lib.autograd.grad(leaf(lib, 1), lib.ones(1)),
        lambda lib: lib.ones(1, dtype=lib.int32, requires_grad=True),
        lambda lib: (leaf(lib, 1) * 2).requires_grad_(False),
        lambda lib: setattr(leaf(lib, 1), "grad", lib.ones(2)),
        lambda lib: lib.ones(1).register_hook(print),
    ],
)
def test_misuse_raises(lib, misuse):
    with pytest.raises(RuntimeError):
        misuse(lib)


def test_tensor_hooks_run_in_order_and_can_be_removed(lib):
    x, seen = leaf(lib, 1), []
    y = x * 1
    y.retain_grad()
    y.register_hook(lambda grad: grad + 1)
    y.register_hook(lambda grad: grad * 100).remove()
    y.register_hook(lambda grad: grad * 3)
    x.register_hook(lambda grad: seen.append(grad.item()))
    x.register_post_accumulate_grad_hook(lambda tensor: seen.append(tensor is x))
    y.backward()
    assert (y.grad.item(), x.grad.item(), seen) == (6, 6, [6, True])


def test_node_hooks_and_graph_inspection(lib):
    x = leaf(lib, 1)
    y = x * lib.tensor([2.0])
    node = y.grad_fn
    assert node is y.grad_fn
    assert type(node).__name__ == node.name() == "MulBackward0"
    assert node.next_functions[0][0].variable is x
    assert node.next_functions[1] == (None, 0)
    node.register_prehook(lambda grads: (grads[0] * 10,))
    node.register_hook(lambda inputs, outputs: (inputs[0] + outputs[0], None))
    y.backward()
    assert x.grad.item() == 30


def test_a_hook_must_keep_the_shape_and_its_errors_reach_the_caller(lib):
    for hook, error in ((lambda g: lib.ones(5), RuntimeError), (lambda g: {}[1], KeyError)):
        y = leaf(lib, 1) * 2
        y.register_hook(hook)
        with pytest.raises(error):
            y.backward()
        assert lib.is_grad_enabled()


@pytest.mark.parametrize("is_leaf", [True, False])
def test_a_hook_that_holds_its_tensor_does_not_leak(is_leaf):
    def make():
        x = leaf(andon, 1) if is_leaf else leaf(andon, 1) * 2
        x.register_hook(lambda grad: grad * x)
        return weakref.ref(x)

    alive = make()
    gc.collect()
    assert alive() is None


def test_modes_as_blocks_and_decorators(lib):
    x = leaf(lib, 1)

    @lib.no_grad
    def plain():
        return x * 2

    @lib.no_grad()
    def generator():
        yield x * 2
        yield x * 2

    assert not plain().requires_grad
    assert [(y.requires_grad, lib.is_grad_enabled()) for y in generator()] == [(False, True)] * 2
    with lib.set_grad_enabled(False):
        assert not (x * 2).requires_grad
        with lib.enable_grad():
            assert (x * 2).requires_grad
    assert lib.is_grad_enabled()


def test_inference_tensors_stay_out_of_graphs(lib):
    x = leaf(lib, 1)
    with lib.inference_mode():
        y = (x * 2).add_(1)
    assert (y.is_inference(), y.requires_grad, (y + x).requires_grad) == (True, False, True)
    for misuse in (lambda: y * x, lambda: y.add_(1), y.requires_grad_):
        with pytest.raises(RuntimeError, match=r"(?i)inference"):
            misuse()
    assert (y.clone() * x).requires_grad


@pytest.mark.filterwarnings("ignore")
def test_anomaly_mode_names_the_node(lib):
    with lib.autograd.detect_anomaly(), pytest.raises(RuntimeError, match=r"SqrtBackward0.* nan"):
        leaf(lib, -1).sqrt().backward()


def test_threads_have_their_own_mode_and_may_share_a_leaf(lib):
    x = lib.ones(50_000, requires_grad=True)

    def train():
        for _ in range(25):
            (x * 2).sum().backward()

    with lib.no_grad():
        threads = [threading.Thread(target=train) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert x.grad.min() == x.grad.max() == 200


def test_writing_to_a_saved_input_makes_no_cycle():
    before = andon._C._memory_stats()["live_bytes"]
    x = andon.ones(100_000)
    x.add_(x * andon.ones(100_000, requires_grad=True))
    x[:50_000].sigmoid_()
    del x
    assert andon._C._memory_stats()["live_bytes"] == before


def test_a_million_nodes_neither_overflow_a_small_stack_nor_leak():
    code = """
import threading, weakref, numpy, andon

def chain(differentiate):
    array = numpy.ones(1)
    x = y = andon.from_numpy(array).requires_grad_()
    one = andon.ones(1, dtype=andon.float64, requires_grad=True)
    for _ in range(500_000):
        y = (y * one).view(1)
    if differentiate:
        y.backward()
        assert (x.grad.item(), one.grad.item()) == (1, 500_000)
    return weakref.ref(array)

threading.stack_size(1 << 19)
for differentiate in (True, False):
    thread = threading.Thread(target=lambda: print(chain(differentiate)()))
    thread.start()
    thread.join()
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.stdout, result.returncode) == ("None\nNone\n", 0), result.stderr
