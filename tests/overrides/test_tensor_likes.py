"""Duck types and modes: who is asked about a call, in which order, and with what."""

import copy
import inspect
import pickle
import sys
import threading
from collections import deque

import pytest

import andon


def duck(log, answer="handled", base=object):
    """A new class whose handler records each call as `(class, func, types, args, kwargs)`."""

    class Duck(base):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            log.append((cls, func, types, args, kwargs or {}))
            return answer

    return Duck


def recording_mode(lib, log, name=None):
    class Recording(lib.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            log.append(func if name is None else name)
            return func(*args, **(kwargs or {}))

    return Recording()


def test_a_table_of_public_functions_serves_a_duck_type(lib):
    handled = {
        lib.add: lambda a, b: a.value + b.value,
        lib.mean: lambda a: a.value / a.size,
        lib.nn.functional.relu: lambda a, inplace: max(a.value, 0),
    }

    class Diagonal:
        def __init__(self, size, value):
            self.size, self.value = size, value

        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return handled[func](*args, **(kwargs or {})) if func in handled else NotImplemented

    assert lib.add(Diagonal(2, 3), Diagonal(2, 4)) == 7
    assert lib.mean(Diagonal(4, 2)) == 0.5
    assert lib.nn.functional.relu(Diagonal(2, -1)) == 0
    with pytest.raises(TypeError, match=r"(?s)mul.*Diagonal"):
        lib.mul(Diagonal(2, 3), 2)


# The expression, with `t` a tensor and `d` a duck, and the `func` that the duck is given.
CALLS = """
    torch.add(t, d)                        torch.add
    torch.add(t, other=d)                  torch.add
    torch.add(t, t, alpha=d)               torch.add
    torch.add(t, t, out=d)                 torch.add
    torch.max(t, 0, out=(t, d))            torch.max
    torch.cat([t, d])                      torch.cat
    torch.stack(tensors=(d, t))            torch.stack
    torch.sum(t, d)                        torch.sum
    torch.zeros(2, d)                      torch.zeros
    torch.zeros((2, d))                    torch.zeros
    torch.where(t > 0, 1, d)               torch.where
    torch.split(d, 1)                      torch.split
    torch.broadcast_tensors(t, d)          torch.broadcast_tensors
    torch.numel(d)                         torch.numel
    torch.linalg.vector_norm(d)            torch.linalg.vector_norm
    torch.nn.functional.linear(t, d)       torch.nn.functional.linear
    torch.nn.functional.softmax(d, 0)      torch.nn.functional.softmax
    torch.nn.functional.mse_loss(t, d)     torch.nn.functional.mse_loss
    torch.nn.Linear(2, 2)(d)               torch.nn.functional.linear
    torch.autograd.grad(t, [d])            torch.autograd.grad
    t.mul(d)                               Tensor.mul
    t.view(2, d)                           Tensor.view
    t.size(d)                              Tensor.size
    t[d]                                   Tensor.__getitem__
    t[:, d]                                Tensor.__getitem__
    t[[d]]                                 Tensor.__getitem__
    t + d                                  Tensor.add
    d + t                                  Tensor.add
    d - t                                  Tensor.__rsub__
    t / d                                  Tensor.div
    d / t                                  Tensor.__rtruediv__
    t @ d                                  Tensor.matmul
    d @ t                                  Tensor.__rmatmul__
    d ** t                                 Tensor.__rpow__
    t == d                                 Tensor.eq
    d < t                                  Tensor.gt
"""


@pytest.mark.parametrize("line", CALLS.strip().splitlines(), ids=lambda line: line[:43].strip())
def test_a_duck_is_found_in_any_argument(lib, line):
    call, func = line.strip().rsplit(maxsplit=1)
    log = []
    cls = duck(log)
    names = {"torch": lib, "Tensor": lib.Tensor, "t": lib.ones(2, 2), "d": cls()}
    assert eval(call, names) == "handled"
    assert [entry[1] for entry in log] == [eval(func, names)]
    # PyTorch lists `Tensor` too, for the functions that it has in Python.
    assert [each for each in log[0][2] if lib is andon or each is not lib.Tensor] == [cls]


def test_assignment_to_an_index_is_offered(lib):
    log = []
    tensor, value = lib.zeros(2), duck(log)()
    tensor[0] = value
    tensor[value] = 1
    assert [entry[1] for entry in log] == [lib.Tensor.__setitem__] * 2
    assert log[0][3][1:] == (0, value)
    assert tensor.tolist() == [0, 0]


def test_a_duck_that_could_be_an_integer_is_still_asked():
    cls = duck([])
    cls.__index__ = lambda self: 0
    assert andon.ones(2).sum(cls()) == "handled"


def test_arguments_arrive_where_pytorch_puts_them(lib):
    log = []
    d, weight = duck(log)(), lib.ones(2)
    functional = lib.nn.functional
    lib.sum(d, 0, keepdim=True)
    functional.dropout(d, 0.25)
    functional.layer_norm(input=d, normalized_shape=[2], eps=0.5)
    functional.gelu(d)
    functional.linear(d, weight, None)
    lib.autograd.backward(d, retain_graph=True)
    assert [entry[3:] for entry in log] == [
        ((d, 0), {"keepdim": True}),
        ((d,), {"p": 0.25, "training": True, "inplace": False}),
        ((d, [2]), {"weight": None, "bias": None, "eps": 0.5}),
        ((d,), {}),
        ((d, weight, None), {}),
        (
            ((d,),),
            {"grad_tensors": None, "retain_graph": True, "create_graph": False, "inputs": None},
        ),
    ]


def test_an_initialiser_passes_its_tensor_by_keyword(lib):
    log = []
    d = duck(log)()
    lib.nn.init.uniform_(d, -1)
    kwargs = {"tensor": d, "a": -1, "b": 1.0, "generator": None}
    assert [(entry[1], *entry[3:]) for entry in log] == [(lib.nn.init.uniform_, (), kwargs)]


def test_each_class_is_asked_once_from_the_left_but_subclasses_first(lib):
    log = []
    first, parent = duck(log, NotImplemented), duck(log, NotImplemented)
    child = duck(log, NotImplemented, parent)
    last = duck(log)
    assert lib.cat([first(), parent(), first(), child(), last(), duck(log)()]) == "handled"
    assert [entry[0] for entry in log] == [first, child, parent, last]
    assert log[0][2][:4] == (first, child, parent, last)


def test_an_operator_that_is_declined_goes_to_the_other_operand(lib):
    cls = duck([], NotImplemented)
    with pytest.raises(TypeError):
        lib.ones(2) * cls()
    cls.__rmul__ = lambda self, other: "reflected"
    assert lib.ones(2) * cls() == "reflected"


def test_an_error_in_a_handler_reaches_the_caller(lib):
    class Failing:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            raise KeyError("from the handler")

    for call in (lib.sin, lib.nn.functional.relu, lib.ones(1).__add__, lib.ones(1).__getitem__):
        with pytest.raises(KeyError, match="from the handler"):
            call(Failing())


def test_a_handler_may_empty_the_list_that_held_it():
    items = []

    class Clearing:
        def __torch_function__(self, func, types, args=(), kwargs=None):
            items.clear()
            return NotImplemented

    items += [Clearing(), duck([])()]
    assert andon.cat(items) == "handled"


def test_a_handler_that_never_unwraps_ends_in_a_recursion_error():
    class Circular:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func(*args, **kwargs)

    with pytest.raises(RecursionError):
        andon.sin(Circular())


def test_a_list_that_holds_itself_is_an_ordinary_mistake():
    items = []
    items.append(items)
    with pytest.raises(TypeError, match="list or tuple of Tensors"):
        andon.cat(items)


def test_own_functions_become_overridable(lib):
    overrides = lib.overrides
    log = []
    d = duck(log)()

    def by_hand(x, scale=1):
        if overrides.has_torch_function_unary(x):
            return overrides.handle_torch_function(by_hand, (x,), x, scale=scale)
        return x * scale

    @overrides.wrap_torch_function(lambda x, y: (y,))
    def decorated(x, y):
        return "plain"

    assert by_hand(lib.ones(()), 3) == 3
    assert [by_hand(d), decorated(1, d), decorated(d, 1)] == ["handled", "handled", "plain"]
    assert [(entry[1], *entry[3:]) for entry in log] == [
        (by_hand, (d,), {"scale": 1}),
        (decorated, (1, d), {}),
    ]
    with pytest.raises(TypeError, match="no implementation found"):
        by_hand(duck([], NotImplemented)())


def test_predicates(lib):
    overrides = lib.overrides
    plain = [lib.ones(1), lib.nn.Parameter(lib.ones(1)), 1, None]
    d = duck([])()
    assert not overrides.has_torch_function(plain)
    assert overrides.has_torch_function([*plain, d])
    assert overrides.has_torch_function_variadic(1, d)
    assert not overrides.has_torch_function_unary([d])
    assert [overrides.is_tensor_like(x) for x in (*plain, d)] == [True, True, False, False, True]
    with lib._C.DisableTorchFunctionSubclass():
        assert not overrides.has_torch_function([d])
    with overrides.BaseTorchFunctionMode():
        assert overrides.has_torch_function(plain)


def test_a_mode_sees_factories_and_members_but_not_their_insides(lib):
    log = []
    with recording_mode(lib, log):
        x = lib.tensor([1.0, -2.0])
        y = lib.nn.functional.relu(x + lib.zeros(2))
        shape, first = y.shape, y[0]
        lib.manual_seed(0)
    assert log == [
        lib.tensor,
        lib.zeros,
        lib.Tensor.add,
        lib.nn.functional.relu,
        lib.Tensor.shape.__get__,
        lib.Tensor.__getitem__,
    ]
    assert (shape, first, y.tolist()) == ((2,), 1, [1, 0])


def test_modes_nest_and_come_before_arguments(lib):
    log = []

    class Logged:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            log.append("argument")

    with recording_mode(lib, log, "outer"), recording_mode(lib, log, "inner"):
        lib.sin(Logged())
    assert log == ["inner", "outer", "argument"]


def test_a_mode_may_change_or_decline_a_call(lib):
    class Doubles(lib.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return func(*args, dtype=lib.float64) if func is lib.ones else NotImplemented

    with Doubles():
        made = lib.ones(2)
        assert lib.sin(duck([])()) == "handled"
        with pytest.raises(TypeError):
            lib.zeros(2)
    assert made.dtype == lib.float64


def test_a_mode_stays_on_after_an_error_and_on_its_own_thread(lib):
    log = []
    with recording_mode(lib, log):
        with pytest.raises(RuntimeError):
            lib.zeros(-1)
        thread = threading.Thread(target=lib.rand, args=[1])
        thread.start()
        thread.join()
        lib.ones(1)
    lib.empty(1)
    assert log == [lib.zeros, lib.ones]


def test_switches_turn_off_arguments_or_modes_too(lib):
    log = []
    with recording_mode(lib, log):
        with lib._C.DisableTorchFunctionSubclass(), pytest.raises(TypeError):
            lib.sin(duck([])())
        with lib._C.DisableTorchFunction(), lib._C.DisableTorchFunctionSubclass():
            lib.zeros(1)
        lib.ones(1)
    assert log[-1] == lib.ones
    assert lib.zeros not in log


def test_a_mode_leaves_comparisons_with_other_objects_alone(lib):
    x = lib.ones(1)
    with lib.overrides.BaseTorchFunctionMode():
        assert (x == None) is False  # noqa: E711
        assert x != "text"


def test_leaving_a_mode_that_is_not_on_is_an_error():
    with pytest.raises(RuntimeError, match="no mode to leave"):
        andon.overrides.TorchFunctionMode().__exit__(None, None, None)


def test_redispatch_skips_one_call_only():
    log = []

    class Deep(andon.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            log.append(func)
            with self:
                return andon.overrides.redispatch_function(func, types, args, kwargs)

    x = andon.ones(4)
    with Deep():
        andon.split(x, 2)
    assert log[:2] == [andon.split, andon.Tensor.split]


@pytest.mark.parametrize("path", ["split", "nn.functional.dropout", "autograd.grad", "Tensor.cpu"])
def test_a_wrapped_function_looks_like_the_function(path):
    function = eval(path, vars(andon) | {"nn": andon.nn})
    assert function.__name__ == path.rpartition(".")[2]
    assert function.__doc__ == function.__wrapped__.__doc__
    assert inspect.signature(function) == inspect.signature(function.__wrapped__)
    assert inspect.isroutine(function)
    assert pickle.loads(pickle.dumps(function)) is function
    assert copy.deepcopy(function) is function


def test_dispatch_leaks_no_reference():
    cls = duck(deque(maxlen=0))
    x, d, mode = andon.ones(2), cls(), andon.overrides.BaseTorchFunctionMode()
    sub = x.as_subclass(type("Sub", (andon.Tensor,), {}))

    def calls():
        andon.cat([x, d]), x + d, d - x, x[d], andon.nn.functional.relu(input=d)
        sub.shape, sub.real, len(sub), bool(sub[0]), sub.size(0), sub.double(), andon.tensor(sub)
        sub[0], sub.grad = 1, None
        with mode:
            x.sum()

    watched = (cls, x, d, mode, sub, type(sub), andon.cat, andon.Tensor.add, andon.Tensor.shape)
    calls()
    before = [sys.getrefcount(each) for each in watched]
    calls()
    assert [sys.getrefcount(each) for each in watched] == before
