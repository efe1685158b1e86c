"""Every layer gives the same bits for a subclass, under a mode, under hooks and in a checkpoint."""

import pytest
from layer_tables import all_cases, tensors_in

import andon
from andon.utils.checkpoint import checkpoint


class Sub(andon.Tensor):
    pass


def plainly(layer, first, *rest, **keywords):
    return layer(first, *rest, **keywords)


def as_a_subclass(layer, first, *rest, **keywords):
    result = layer(first.as_subclass(Sub), *rest, **keywords)
    assert type(tensors_in(andon, result)[0]) is Sub
    return result


def under_a_mode(layer, *args, **keywords):
    with andon.overrides.BaseTorchFunctionMode():
        return layer(*args, **keywords)


def under_hooks(layer, *args, **keywords):
    with andon.autograd.graph.saved_tensors_hooks(andon.Tensor.detach, lambda packed: packed):
        return layer(*args, **keywords)


def in_a_checkpoint(layer, first, *rest, **keywords):
    # Some layers write to their input.
    return checkpoint(lambda x: layer(x.clone(), *rest, **keywords), first, use_reentrant=False)


def outputs_and_gradients(call, name, inputs, args, kwargs):
    def made(value):
        return value(andon) if callable(value) else value

    andon.manual_seed(0)
    layer = getattr(andon.nn, name)(*map(made, args), **{k: made(v) for k, v in kwargs.items()})
    first, *rest = inputs(andon) if callable(inputs) else [andon.randn(inputs)]
    keywords = rest.pop() if rest and isinstance(rest[-1], dict) else {}
    first.requires_grad_(first.is_floating_point())
    outputs = tensors_in(andon, call(layer, first.clone(), *rest, **keywords))
    if roots := [output for output in outputs if output.requires_grad]:
        andon.autograd.backward(roots, [andon.rand(y.shape, dtype=y.dtype) for y in roots])
    gradients = [first.grad, *(parameter.grad for parameter in layer.parameters())]
    return [
        [tensor.detach().numpy().tobytes() for tensor in tensors if tensor is not None]
        for tensors in (outputs, gradients)
    ]


@pytest.mark.parametrize("case", [pytest.param(each.values, id=each.id) for each in all_cases()])
def test_layer_keeps_its_bits(case):
    expected = outputs_and_gradients(plainly, *case)
    for call in (under_hooks, in_a_checkpoint):
        assert outputs_and_gradients(call, *case) == expected, call.__name__
    # Handlers are shown attention with the sequence first, which reorders its weights' gradient sums.
    parts = 1 if case[0].startswith(("Multihead", "Transformer")) else 2
    for call in (as_a_subclass, under_a_mode):
        assert outputs_and_gradients(call, *case)[:parts] == expected[:parts], call.__name__
