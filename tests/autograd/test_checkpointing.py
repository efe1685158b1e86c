"""`utils.checkpoint` drops activations and gives the same gradients."""

import gc
import weakref
from contextlib import contextmanager
from functools import partial
from importlib import import_module

import pytest

import andon
from andon.utils.checkpoint import CheckpointError, checkpoint

both_forms = pytest.mark.parametrize("reentrant", [False, True], ids=["recorded", "reentrant"])


@pytest.fixture
def module(lib):
    return import_module(f"{lib.__name__}.utils.checkpoint")


def blocks(lib, count=3, width=8):
    lib.manual_seed(0)
    nn = lib.nn
    return nn.Sequential(
        *(
            nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width), nn.GELU(), nn.Dropout(0.3))
            for _ in range(count)
        )
    )


def outcome(lib, model, forward):
    """The result, every gradient, and the next random number, as exact Python numbers."""
    model.zero_grad()
    lib.manual_seed(1)
    x = lib.randn(4, 8, requires_grad=True)
    y = forward(x)
    lib.rand(1)
    y.square().sum().backward()
    tensors = [y, x.grad, *(p.grad for p in model.parameters()), lib.rand(1)]
    return [tensor.tolist() for tensor in tensors]


@both_forms
def test_gradients_and_random_numbers_keep_their_bits(lib, module, reentrant):
    model = blocks(lib)
    once = partial(module.checkpoint, use_reentrant=reentrant)
    expected = outcome(lib, model, model)
    assert outcome(lib, model, lambda x: once(model, x)) == expected
    for segments in (1, 2, 3):
        in_parts = partial(module.checkpoint_sequential, model, segments, use_reentrant=reentrant)
        assert outcome(lib, model, in_parts) == expected
    assert outcome(lib, model, lambda x: once(model, x, preserve_rng_state=False)) != expected


@both_forms
@pytest.mark.parametrize("inner_reentrant", [False, True])
@pytest.mark.filterwarnings("ignore:.*[Nn]one of the inputs")
def test_nesting(lib, module, reentrant, inner_reentrant):
    model = blocks(lib)

    def outer(x):
        for block in model:
            x = module.checkpoint(block, x, use_reentrant=inner_reentrant)
        return x

    nested = partial(module.checkpoint, outer, use_reentrant=reentrant)
    assert outcome(lib, model, nested) == outcome(lib, model, model)


def test_residual_connections_and_shared_weights_keep_their_bits():
    model = blocks(andon, 1)

    def forward(call, x):
        for _ in range(3):
            x = x * x.sin() + call(lambda x: model(x) * x + x, x)
        return x

    recorded = partial(forward, partial(checkpoint, use_reentrant=False))
    assert outcome(andon, model, recorded) == outcome(
        andon, model, partial(forward, lambda f, x: f(x))
    )


@both_forms
def test_the_second_run_has_the_first_ones_autocast_state(lib, module, reentrant):
    model = blocks(lib, 1)[0][:1]

    def forward(call, x):
        with lib.autocast("cpu", dtype=lib.bfloat16):
            y = call(x)
        assert y.dtype == lib.bfloat16
        return y.float()

    checkpointed = partial(forward, partial(module.checkpoint, model, use_reentrant=reentrant))
    assert outcome(lib, model, checkpointed) == outcome(lib, model, partial(forward, model))


MEGABYTE = 2**20


def live_megabytes():
    return andon._C._memory_stats()["live_bytes"] / MEGABYTE


def sines(x, count=8):
    for _ in range(count):
        x = x.sin()
    return x


@both_forms
def test_activations_are_freed(reentrant):
    x = andon.ones(MEGABYTE // 4, requires_grad=True)
    gc.collect()
    before = live_megabytes()
    plain = sines(x).sum()
    assert round(live_megabytes() - before) == 7
    del plain
    y = checkpoint(sines, x, use_reentrant=reentrant).sum()
    assert round(live_megabytes() - before) == 0
    y.backward(retain_graph=True)
    first, x.grad = x.grad[0].item(), None
    assert round(live_megabytes() - before) == 0
    y.backward()
    assert x.grad[0].item() == first


def test_an_inner_checkpoint_does_not_keep_its_input():
    def outer(x):
        for _ in range(4):
            x = checkpoint(sines, x, 2, use_reentrant=False)
        return x

    x = andon.ones(MEGABYTE // 4, requires_grad=True)
    gc.collect()
    before = live_megabytes()
    y = checkpoint(outer, x, use_reentrant=False).sum()
    assert round(live_megabytes() - before) == 0
    assert y.requires_grad


@both_forms
@pytest.mark.parametrize("runs_backward", [False, True])
def test_the_function_is_freed_with_the_graph(reentrant, runs_backward):
    function = partial(sines)
    watched = weakref.ref(function)
    y = checkpoint(function, andon.ones(1, requires_grad=True), use_reentrant=reentrant)
    del function
    assert watched() is not None
    if runs_backward:
        y.backward()
    del y
    assert watched() is None


@both_forms
def test_other_arguments_and_results(lib, module, reentrant):
    def function(x, scale, nothing, mask):
        return "text", x.sin() * scale * mask, x.argmax(), nothing, x.exp(), x

    x = lib.tensor([0.0, 1.0], requires_grad=True)
    text, y, best, nothing, _, same = module.checkpoint(
        function, x, 3, None, lib.tensor([1.0, 0.0]), use_reentrant=reentrant
    )
    (y + same).sum().backward()
    assert (text, best.item(), nothing, x.grad.tolist()) == ("text", 1, None, [4, 1])


def test_keywords_nested_structures_and_parameters_alone(lib, module):
    a, b, weight = (lib.tensor(value, requires_grad=True) for value in (2.0, 3.0, 5.0))

    def function(items, *, factor):
        return {"out": [items["a"] * factor * weight]}

    module.checkpoint(function, {"a": a}, factor=b, use_reentrant=False)["out"][0].backward()
    assert (a.grad, b.grad, weight.grad) == (15, 10, 6)
    module.checkpoint(lambda x: x * weight, lib.tensor(7.0), use_reentrant=False).backward()
    assert weight.grad == 13


def test_as_a_decorator(lib, module):
    @module.checkpoint(use_reentrant=False)
    def scaled(x, by):
        return x.exp() * by

    x = lib.zeros((), requires_grad=True)
    scaled(x, by=3).backward()
    assert x.grad == 3


def test_grad_and_second_derivatives(lib, module):
    def derivatives(call):
        x = lib.tensor([0.5, 1.5], requires_grad=True)
        (first,) = lib.autograd.grad(call(x).sum(), x, create_graph=True)
        return first.tolist(), lib.autograd.grad(first.sum(), x)[0].tolist(), x.grad

    def function(x):
        return (x.sin() * x).exp()

    checkpointed = partial(module.checkpoint, function, use_reentrant=False)
    assert derivatives(checkpointed) == derivatives(function)


def test_a_backward_pass_inside_the_function(lib, module):
    def penalty(x):
        (slope,) = lib.autograd.grad(x.sin().exp().sum(), x, create_graph=True)
        return slope.square().sum()

    x = lib.tensor([0.5, 1.5], requires_grad=True)
    (got,) = lib.autograd.grad(module.checkpoint(penalty, x, use_reentrant=False), x)
    assert lib.equal(got, lib.autograd.grad(penalty(x), x)[0])


def test_the_function_runs_once_more_in_each_pass_and_stops_early(lib, module):
    log = []

    def function(x):
        log.append("start")
        y = (x * x).exp() * x
        log.append("end")
        return y + 1

    def second_run(**options):
        y = module.checkpoint(function, lib.ones(1, requires_grad=True), **options)
        log.clear()
        y.backward()
        return log

    assert second_run(use_reentrant=False) == ["start"]
    assert second_run(use_reentrant=False, early_stop=False) == ["start", "end"]
    with module.set_checkpoint_early_stop(False):
        assert second_run(use_reentrant=False) == ["start", "end"]
    assert second_run(use_reentrant=True) == ["start", "end"]


def test_each_run_has_its_context(lib, module):
    log = []

    @contextmanager
    def logged(name):
        log.append(name)
        yield

    x = lib.ones(1, requires_grad=True)
    y = module.checkpoint(
        lib.sin, x, use_reentrant=False, context_fn=lambda: (logged("first"), logged("second"))
    )
    assert log == ["first"]
    y.backward()
    assert log == ["first", "second"]


@both_forms
def test_inputs_go_through_the_callers_hooks(lib, module, reentrant):
    packed = []
    x = lib.zeros(3, requires_grad=True)

    def pack(tensor):
        packed.append(tensor.shape)
        return tensor.tolist()

    with lib.autograd.graph.saved_tensors_hooks(pack, lib.tensor):
        y = module.checkpoint(lambda x: x.exp().sum().log(), x, use_reentrant=reentrant)
    y.backward()
    assert packed.count((3,)) == 1
    assert x.grad.tolist() == pytest.approx([1 / 3] * 3)


@both_forms
def test_a_subclass_overrides_in_both_runs(reentrant):
    class Cosine(andon.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            func = andon.cos if func is andon.sin else func
            return super().__torch_function__(func, types, args, kwargs)

    x = andon.ones(1, requires_grad=True)
    checkpoint(
        lambda x: andon.sin(x * 1).exp(), x.as_subclass(Cosine), use_reentrant=reentrant
    ).backward()
    assert andon.equal(x.grad, andon.autograd.grad(x.cos().exp(), x)[0])


@both_forms
def test_without_grad_it_is_a_call(reentrant):
    with andon.inference_mode():
        assert checkpoint(andon.exp, andon.zeros(1), use_reentrant=reentrant).tolist() == [1]


def test_a_function_that_changes_is_reported(lib, module):
    def failure(first, second, **options):
        runs = iter([first, second])
        x = lib.ones(2, requires_grad=True)
        y = module.checkpoint(lambda x: next(runs)(x), x, use_reentrant=False, **options)
        with pytest.raises(module.CheckpointError) as caught:
            y.sum().backward()
        return str(caught.value)

    messages = [
        failure(lambda x: x.sin().cos(), lib.sin),
        failure(lib.sin, lambda x: x.sin().cos(), early_stop=False),
        failure(lib.sin, lambda x: x[:1].sin()),
    ]
    if lib is andon:
        assert "saved 2 tensors in the first and 1 in the second" in messages[0]
        assert "saved 1 tensors in the first and 2 in the second" in messages[1]
        assert "was float32 [2] on cpu in the first, and is float32 [1]" in messages[2]
        listed = failure(lambda x: x.sin().cos(), lib.exp, debug=True)
        assert "first run: SinBackward0 CosBackward0\n  second run: ExpBackward0" in listed
        assert issubclass(CheckpointError, RuntimeError)


def test_the_comparison_of_the_runs_can_be_turned_off(lib, module):
    runs = iter([lib.exp, lambda x: x[:1].exp()])
    x = lib.zeros(2, requires_grad=True)
    y = module.checkpoint(lambda x: next(runs)(x), x, use_reentrant=False, determinism_check="none")
    y.sum().backward()
    assert x.grad.tolist() == [1, 1]


@both_forms
def test_writes_to_what_backward_needs_are_noticed(reentrant):
    x = andon.ones(2, requires_grad=True) * 1
    y = checkpoint(andon.sin, x, use_reentrant=reentrant)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()
    y = checkpoint(lambda x: x.exp().add_(1).sin(), x, use_reentrant=reentrant)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()


@both_forms
def test_an_error_in_the_second_run_leaves_the_state_as_it_was(reentrant):
    runs = iter([andon.sin, lambda x: andon.rand(5) + {}["missing"]])
    y = checkpoint(
        lambda x: next(runs)(x), andon.ones(1, requires_grad=True), use_reentrant=reentrant
    )
    andon.rand(1)
    state = andon.get_rng_state()
    with pytest.raises(KeyError, match="missing"):
        y.backward()
    assert andon.equal(andon.get_rng_state(), state)
    andon.ones(1, requires_grad=True).sin().backward()


def test_the_limits_of_the_reentrant_form(lib, module):
    x = lib.ones(1, requires_grad=True)
    once = partial(module.checkpoint, use_reentrant=True)
    with pytest.raises(RuntimeError, match="use_reentrant"):
        lib.autograd.grad(once(lib.sin, x), x)
    with pytest.raises(RuntimeError, match="use_reentrant"):
        once(lib.sin, x).backward(inputs=[x])
    with pytest.raises(RuntimeError, match=r"requires.grad"):
        once(lambda x: x.detach() + 1, x).backward()
    with pytest.warns(UserWarning, match="of the inputs"):
        once(lib.sin, lib.ones(1))
    with pytest.warns(UserWarning, match="use_reentrant"):
        assert module.checkpoint(lib.sin, x).grad_fn.name() == "CheckpointFunctionBackward"
    for refused in ({"other": 1}, {"debug": True}, {"context_fn": lambda: None}):
        with pytest.raises(ValueError):
            once(lib.sin, x, **refused)
    assert x.grad is None


def test_bad_arguments():
    x = andon.ones(1, requires_grad=True)
    sequential = partial(andon.utils.checkpoint.checkpoint_sequential, use_reentrant=False)
    with pytest.raises(ValueError, match="'default' or 'none', got 'all'"):
        checkpoint(andon.sin, x, use_reentrant=False, determinism_check="all")
    with pytest.raises(TypeError, match="expected a callable, got Tensor"):
        checkpoint(x, use_reentrant=False)
    with pytest.raises(ValueError, match=r"segments must be in \[1, 2\], got 3"):
        sequential([andon.sin] * 2, 3, x)
    with pytest.raises(ValueError, match="no argument 'debug'"):
        sequential([andon.sin] * 2, 2, x, debug=True)
    with pytest.raises(RuntimeError, match="create_graph"):
        checkpoint(andon.sin, x, use_reentrant=True).backward(create_graph=True)
