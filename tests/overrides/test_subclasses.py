"""Subclasses of `Tensor` survive ops, copies and files."""

import copy
import io
import operator
import pickle

import numpy as np
import pytest

import andon


def subclass(lib, base=None):
    return type("Sub", (base or lib.Tensor,), {})


def logging_subclass(lib, log):
    class Logging(lib.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            log.append(func)
            return super().__torch_function__(func, types, args, kwargs)

    return Logging


class Tagged(andon.Tensor):
    __slots__ = ("unit",)


def test_results_keep_the_class(lib):
    cls = subclass(lib)
    plain = lib.arange(4.0).view(2, 2)
    x = plain.as_subclass(cls)
    results = [
        *(x + 1, 1 - x, plain * x, -x, x > 1, x[0], plain[x.long() % 2], x.T, x.data, x.double()),
        *(x.clone().add_(1), x.new_zeros(2), lib.ones_like(x), lib.cat([plain, x]), x.sum()),
        *(lib.nn.Linear(2, 2)(x), lib.nn.functional.dropout(x), lib.add(plain, 1, out=x.clone())),
        *x.unbind(),
        *x.max(0),
        *x,
    ]
    assert [type(result) for result in results] == [cls] * len(results)
    assert x.max(0).values.tolist() == [2, 3]
    assert (x.shape, type(x.shape), x.tolist()) == ((2, 2), lib.Size, [[0, 1], [2, 3]])
    assert type(lib.Tensor(x)) is type(x.as_subclass(lib.Tensor)) is lib.Tensor
    assert lib.as_tensor(x) is x


def test_the_tensor_factory_takes_only_the_data():
    assert type(andon.tensor(andon.ones(2).as_subclass(Tagged))) is andon.Tensor


def test_constructors(lib):
    cls = subclass(lib)
    data = lib.ones(2, requires_grad=True) * 2
    assert (type(cls([1, 2])), cls([1, 2]).tolist()) == (cls, [1, 2])
    joined, cut = data.as_subclass(cls), lib.Tensor._make_subclass(cls, data, True)
    assert joined.data_ptr() == cut.data_ptr() == data.data_ptr()
    assert (joined.is_leaf, cut.is_leaf, cut.requires_grad) == (False, True, True)


def test_the_most_derived_class_wins_and_strangers_do_not_mix(lib):
    parent = subclass(lib)
    child, stranger = subclass(lib, parent), subclass(lib)
    x = lib.ones(2)
    assert type(x.as_subclass(parent) + x.as_subclass(child)) is child
    for combine in (lib.add, operator.add):
        with pytest.raises(TypeError):
            combine(x.as_subclass(parent), x.as_subclass(stranger))


BINARY = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le gt ge eq ne"
IN_PLACE = "iadd isub imul itruediv ifloordiv imod ipow iand ior ixor ilshift irshift"
OTHERS = """
    -x; +x; abs(x); ~x; x @ x; x[0]; len(x); bool(one); int(one); float(one); range(one); 1 in x
    reversed(x); repr(x); format(one); x.shape; x.T; x.grad; x.grad_fn; x.layout; x.is_sparse; x.size()
    x.dim(); x.stride(0); x.tolist(); one.item(); x.numpy(); x.float(); x.to(x); x.type(); hash(x)
    x.__setitem__(0, 1); setattr(x, "grad", None); setattr(x, "data", x); x.as_subclass(type(x))
"""


def traces(lib):
    """For each expression: its value as text, and the names of what the subclass was asked."""
    log = []
    cls = logging_subclass(lib, log)
    binary = [f"op.{name}({pair})" for name in BINARY.split() for pair in ("x, x", "2, x")]
    in_place = [f"op.{name}(x, 2)" for name in IN_PLACE.split()]
    found = {}
    for line in (*binary, *in_place, *OTHERS.strip().replace("\n", ";").split(";")):
        x = lib.tensor([[1, 2], [3, 4]], dtype=lib.float32 if "truediv" in line else lib.int64)
        names = {"op": operator, "x": x.as_subclass(cls), "one": lib.tensor(1).as_subclass(cls)}
        log.clear()
        result = eval(line.strip(), names)
        asked = [lib.overrides.resolve_name(f) or f.__name__ for f in log]
        # PyTorch's catalogue has setters, and knows two pairs of aliases by one name.
        asked = [name.rpartition(".")[2] if "__set__" in name else name for name in asked]
        value = result.tolist() if isinstance(result, lib.Tensor) else None
        found[line] = asked, type(result).__name__, value
    return found


def test_members_and_operators_are_offered_under_pytorchs_names(torch):
    assert traces(andon) == traces(torch)


def test_an_array_is_an_operand_too():
    x = andon.ones(2).as_subclass(Tagged)
    for result in (x - np.array([3, 3]), np.array([-1, -1]) - x):
        assert (type(result), result.tolist()) == (Tagged, [-2, -2])


def test_a_handler_carries_attributes_along(lib):
    class Measured(lib.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            with lib._C.DisableTorchFunctionSubclass():
                result = func(*args, **(kwargs or {}))
            if isinstance(result, lib.Tensor):
                result = result.as_subclass(cls)
                result.unit = next(each.unit for each in args if isinstance(each, cls))
            return result

    x = lib.ones(2).as_subclass(Measured)
    x.unit = "m"
    assert (2 * x).sum().unit == "m"


def test_gradients_are_those_of_plain_tensors(lib):
    cls = subclass(lib)
    lib.manual_seed(0)
    model, data = lib.nn.Linear(3, 2), lib.randn(4, 3)
    grads = []
    for x in (data.clone().requires_grad_(), lib.Tensor._make_subclass(cls, data, True)):
        model.zero_grad()
        hidden = model(x).mul_(2)
        hidden[0] += 1
        hidden.square().sum().backward()
        assert type(x.grad) is lib.Tensor
        assert x.grad is x.grad
        grads.append((x.grad.tolist(), model.weight.grad.tolist()))
    assert grads[0] == grads[1]


def test_parameters_and_other_classes_opt_out(lib):
    class Quiet(lib.Tensor):
        __torch_function__ = lib._C._disabled_torch_function_impl

    x = lib.ones(2)
    for quiet in (lib.nn.Parameter(x), subclass(lib, lib.nn.Parameter)(x), x.as_subclass(Quiet)):
        assert {type(quiet + 1), type(quiet.sum()), type(quiet[0])} == {lib.Tensor}
        assert type(quiet * x.as_subclass(subclass(lib))).__name__ == "Sub"


def test_a_subclass_can_be_a_parameter(lib):
    cls = subclass(lib)
    model = lib.nn.Linear(2, 1, bias=False)
    model.weight = lib.nn.Parameter(lib.ones(1, 2).as_subclass(cls))
    assert type(model.weight) is cls
    assert isinstance(model.weight, lib.nn.Parameter)
    assert not isinstance(model.weight * 2, lib.nn.Parameter)
    loss = model(lib.ones(2))
    assert type(loss) is cls
    loss.backward()
    lib.optim.SGD(model.parameters(), lr=0.25).step()
    assert model.state_dict()["weight"].tolist() == [[0.75, 0.75]]


def saved_and_loaded(value):
    file = io.BytesIO()
    andon.save(value, file)
    with andon.serialization.safe_globals([Tagged]):
        return andon.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    "duplicate",
    [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), saved_and_loaded],
)
def test_copies_keep_class_attributes_and_slots(duplicate):
    x = andon.nn.Parameter(andon.arange(3.0).as_subclass(Tagged))
    x.unit, x.notes = "m", ["checked"]
    twin = duplicate(x)
    assert (type(twin), twin.unit, twin.notes) == (Tagged, "m", ["checked"])
    assert (twin.tolist(), twin.requires_grad, twin.is_leaf) == ([0, 1, 2], True, True)
    assert isinstance(twin, andon.nn.Parameter)
    assert (twin.data_ptr() == x.data_ptr()) == (duplicate is copy.copy)
