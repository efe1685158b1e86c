"""Forward, backward, state_dict and global hooks."""

import copy

import pytest


@pytest.fixture
def affine(lib):
    class Affine(lib.nn.Module):
        def forward(self, x, scale=2, shift=0):
            return x * scale + shift

    return Affine()


def values(grads):
    return [None if grad is None else grad.tolist() for grad in grads]


def test_forward_hooks_change_arguments_and_output_in_order(affine):
    handles = [
        affine.register_forward_pre_hook(lambda m, args: args[0] + 1),
        affine.register_forward_pre_hook(lambda m, args: args[0] * 10, prepend=True),
        affine.register_forward_pre_hook(lambda m, a, k: (a, k | {"scale": 3}), with_kwargs=True),
        affine.register_forward_hook(lambda m, a, k, out: (out, a, k), with_kwargs=True),
        affine.register_forward_hook(lambda m, args, out: -out, prepend=True),
    ]
    assert affine(1) == (-33, (11,), {"scale": 3})
    assert copy.deepcopy(affine)(1)[0] == -33
    for handle in handles:
        handle.remove()
    assert affine(1) == 2
    assert not affine._forward_hooks_with_kwargs


def test_a_hook_may_remove_itself(affine):
    handle = affine.register_forward_hook(lambda m, args, out: (handle.remove(), -out)[1])
    assert [affine(1), affine(1)] == [-2, 2]


def test_always_call_survives_an_error(affine):
    calls = []
    affine.register_forward_hook(lambda m, args, out: calls.append("plain"))
    affine.register_forward_hook(lambda m, args, out: calls.append(out), always_call=True)
    with pytest.raises(TypeError):
        affine(None)
    assert calls == [None]


def test_global_hooks_run_first(lib, affine):
    hooks = lib.nn.modules.module
    affine.register_forward_hook(lambda m, args, out: out + 1)
    with (
        hooks.register_module_forward_hook(lambda m, args, out: out * 10),
        hooks.register_module_forward_pre_hook(lambda m, args: args[0] * 2),
    ):
        assert affine(1) == 41
        assert lib.nn.Identity()(1) == 20
    assert affine(1) == 3


def test_registration_hooks_replace_what_is_stored(lib, affine):
    hooks = lib.nn.modules.module
    with hooks.register_module_buffer_registration_hook(lambda m, name, buffer: buffer + 1):
        affine.register_buffer("count", lib.zeros(()))
    assert affine.count.item() == 1


def test_full_backward_hooks_see_and_replace_gradients(lib, affine):
    seen = []

    def hook(module, grad_input, grad_output):
        seen.append((values(grad_input), values(grad_output)))
        return grad_input[0] + 1, None, grad_input[2]

    affine.register_full_backward_pre_hook(lambda m, grads: (grads[0] * 10,))
    affine.register_full_backward_hook(hook)
    x, shift = (lib.ones(1, requires_grad=True) for _ in range(2))
    affine(x, 3, shift).sum().backward()
    assert seen == [([[30], None, [10]], [[10]])]
    assert values([x.grad, shift.grad]) == [[31], [10]]
    with pytest.raises(RuntimeError):
        affine.register_backward_hook(hook)


@pytest.mark.filterwarnings("ignore:Full backward hook")
def test_full_backward_hook_runs_when_no_input_needs_a_gradient(lib):
    layer = lib.nn.Linear(2, 1)
    seen = []
    layer.register_full_backward_hook(lambda m, inputs, outputs: seen.append(inputs + outputs))
    layer(lib.ones(2)).sum().backward()
    assert [values(grads) for grads in seen] == [[None, [1]]]


def test_backward_hook_must_return_as_many_gradients(lib, affine):
    affine.register_full_backward_hook(lambda m, inputs, outputs: inputs * 2)
    with pytest.raises(RuntimeError):
        affine(lib.ones(1, requires_grad=True)).sum().backward()


@pytest.mark.filterwarnings("ignore:Using a non-full")
def test_older_backward_hook_sees_the_last_op(lib):
    layer = lib.nn.ReLU()
    layer.register_backward_hook(lambda m, inputs, outputs: (inputs[0] + outputs[0],))
    x = lib.tensor([-1.0, 1.0], requires_grad=True)
    layer(x).sum().backward()
    assert x.grad.tolist() == [1, 2]


def test_state_dict_hooks(lib):
    layer = lib.nn.Linear(1, 1, bias=False)
    calls = []

    def rename(old, new):
        def hook(module, state, prefix, *rest):
            state[prefix + new] = state.pop(prefix + old)

        return hook

    layer.register_state_dict_pre_hook(lambda m, prefix, keep_vars: calls.append(prefix))
    layer.register_state_dict_post_hook(rename("weight", "kernel"))
    layer.register_load_state_dict_pre_hook(rename("kernel", "weight"))
    layer.register_load_state_dict_post_hook(lambda m, keys: keys.unexpected_keys.clear())
    model = lib.nn.Sequential(layer)
    assert list(model.state_dict()) == ["0.kernel"]
    assert calls == ["0."]
    model.load_state_dict({"0.kernel": lib.full((1, 1), 4.0), "0.junk": None})
    assert layer.weight.item() == 4
