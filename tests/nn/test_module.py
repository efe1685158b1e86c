"""Registration, traversal, conversion, copying and state_dicts."""

import copy
import gc
import pickle
import weakref

import pytest

import andon


def network(lib):
    nn = lib.nn
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Sequential(nn.Linear(4, 2, False)))


def names(pairs):
    return [name for name, _ in pairs]


def test_assignment_registers_each_kind(lib):
    nn = lib.nn
    module = nn.Module()
    module.child = nn.Linear(1, 1)
    module.scale = nn.Parameter(lib.ones(2))
    module.mean = nn.Buffer(lib.zeros(2))
    module.cache = nn.Buffer(lib.zeros(2), persistent=False)
    module.plain = lib.ones(1)
    assert names(module.named_parameters()) == ["scale", "child.weight", "child.bias"]
    assert names(module.named_buffers()) == ["mean", "cache"]
    assert list(module.state_dict()) == ["scale", "mean", "child.weight", "child.bias"]
    assert {"child", "scale", "mean", "plain"} <= set(dir(module))
    assert "scale" not in vars(module)

    module.cache = lib.ones(2)
    module.plain = nn.Parameter(lib.ones(1))
    module.scale = None
    del module.mean
    assert list(module.state_dict()) == ["plain", "child.weight", "child.bias"]
    assert not hasattr(module, "mean")


@pytest.mark.parametrize(
    ("error", "misuse"),
    [
        (TypeError, lambda lib, m: setattr(m, "weight", lib.ones(1))),
        (TypeError, lambda lib, m: m.register_buffer("b", 3)),
        (TypeError, lambda lib, m: m.add_module("c", object())),
        (TypeError, lambda lib, m: m.to(lib.int32)),
        (TypeError, lambda lib, m: m.load_state_dict([1])),
        (TypeError, lambda lib, m: lib.nn.Module(1)),
        (KeyError, lambda lib, m: m.register_buffer("a.b", None)),
        (KeyError, lambda lib, m: m.register_parameter("", None)),
        (KeyError, lambda lib, m: m.add_module("forward", None)),
        (KeyError, lambda lib, m: m.register_buffer("weight", None)),
        (ValueError, lambda lib, m: m.train("yes")),
        (AttributeError, lambda lib, m: m.absent),
        (AttributeError, lambda lib, m: m.get_submodule("weight")),
        (AttributeError, lambda lib, m: m.get_buffer("weight")),
        (AttributeError, lambda lib, m: m.get_parameter("in_features")),
        (AttributeError, lambda lib, m: m.set_submodule("new", m, strict=True)),
        (AttributeError, lambda lib, m: setattr(object.__new__(type(m)), "child", m)),
        (NotImplementedError, lambda lib, m: lib.nn.Module()(1)),
    ],
)
def test_misuse(lib, error, misuse):
    with pytest.raises(error):
        misuse(lib, lib.nn.Linear(1, 1))


def test_direct_edits_of_the_stores_show_at_once(lib):
    layer = lib.nn.Linear(1, 1, bias=False)
    x = lib.ones(1)
    layer._parameters["weight"] = lib.full((1, 1), 2.0)
    assert layer(x).item() == 2
    del layer._parameters["weight"]
    layer.weight = lib.full((1, 1), 3.0)
    assert layer(x).item() == 3
    layer._buffers = {"extra": x}
    assert layer.extra is x
    layer.forward = lambda x: "replaced"
    assert layer(x) == "replaced"


def test_overridden_and_patched_special_methods_are_used(lib, monkeypatch):
    class Wrapper(lib.nn.Module):
        def __getattr__(self, name):
            try:
                return super().__getattr__(name)
            except AttributeError:
                return getattr(self.inner, name)

        def __call__(self, x):
            return "outer", super().__call__(x)

        def forward(self, x):
            return x

    wrapper = Wrapper()
    wrapper.inner = lib.nn.Linear(2, 1)
    assert wrapper.in_features == 2
    assert wrapper(1) == ("outer", 1)

    monkeypatch.setattr(lib.nn.Module, "__call__", lambda self, x: "patched")
    monkeypatch.setattr(lib.nn.Module, "__getattr__", lambda self, name: name)
    assert lib.nn.ReLU()(1) == "patched"
    assert lib.nn.ReLU().anything == "anything"


def test_shared_members_are_listed_once_but_saved_twice(lib):
    layer = lib.nn.Linear(1, 1, bias=False)
    model = lib.nn.Sequential(layer, layer)
    assert names(model.named_parameters()) == ["0.weight"]
    assert names(model.named_parameters("m", remove_duplicate=False)) == [
        "m.0.weight",
        "m.1.weight",
    ]
    assert names(model.named_modules()) == ["", "0"]
    assert list(model.children()) == [layer]
    assert list(model.state_dict()) == ["0.weight", "1.weight"]


def test_paths_modes_and_apply(lib):
    model = network(lib)
    assert model.get_parameter("2.0.weight") is model[2][0].weight
    assert model.get_buffer("1.running_var") is model[1].running_var
    model.set_submodule("2.0", lib.nn.ReLU())
    visited = []
    model.eval().apply(lambda module: visited.append((type(module).__name__, module.training)))
    order = ["Linear", "BatchNorm1d", "ReLU", "Sequential", "Sequential"]
    assert visited == [(name, False) for name in order]


def test_conversion_keeps_parameters_and_integers(lib):
    model = network(lib)
    weight = model[0].weight
    model(lib.randn(5, 3)).sum().backward()
    assert model.double() is model
    assert model[0].weight is weight
    assert weight.dtype == weight.grad.dtype == model[1].running_mean.dtype == lib.float64
    assert model[1].num_batches_tracked.dtype == lib.int64
    model(lib.randn(5, 3).double()).sum().backward()
    assert model.to("cpu", lib.float16)[0].weight.dtype == lib.float16
    assert model.to(lib.ones(1))[0].weight.dtype == lib.float32
    conv = lib.nn.Conv2d(2, 3, 2).to(memory_format=lib.channels_last)
    assert conv.weight.stride() == (8, 1, 4, 2)

    model.zero_grad(set_to_none=False)
    assert not weight.grad.any()
    model.zero_grad()
    assert weight.grad is None


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_copies_are_independent_and_keep_sharing(lib, clone):
    model = network(lib).eval()
    model[2].tied = model[0].weight
    model[0].bias.requires_grad_(False)
    twin = clone(model)
    assert type(twin[0].weight) is lib.nn.Parameter
    assert twin[2].tied is twin[0].weight
    assert not twin[0].bias.requires_grad
    x = lib.randn(2, 3)
    assert lib.equal(twin(x), model(x))
    twin[0].weight.data.zero_()
    assert model[0].weight.any()


def test_a_module_is_freed_without_the_collector():
    gc.disable()
    try:
        model = network(andon)
        model.register_load_state_dict_pre_hook(lambda *args: None)
        model.load_state_dict(model.state_dict())
        alive = weakref.ref(model[0].weight)
        del model
        assert alive() is None
    finally:
        gc.enable()


def test_state_dict_shares_memory_and_has_metadata(lib):
    model = network(lib)
    state = model.state_dict()
    assert state["0.weight"].data_ptr() == model[0].weight.data_ptr()
    assert not state["0.weight"].requires_grad
    assert model.state_dict(prefix="m.", keep_vars=True)["m.0.weight"] is model[0].weight
    versions = {path: entry["version"] for path, entry in state._metadata.items()}
    assert versions == {"": 1, "0": 1, "1": 2, "2": 1, "2.0": 1}


def test_load_reports_every_problem(lib):
    model = network(lib)
    state = model.state_dict()
    assert repr(model.load_state_dict(state)) == "<All keys matched successfully>"
    del state["0.bias"]
    state["2.0.bias"] = state["3.weight"] = lib.ones(2)
    assert model.load_state_dict(state, strict=False) == (["0.bias"], ["3.weight", "2.0.bias"])
    state["1.weight"] = lib.ones(5)
    with pytest.raises(RuntimeError) as raised:
        model.load_state_dict(state)
    assert str(raised.value) == (
        "Error(s) in loading state_dict for Sequential:\n"
        '\tMissing key(s) in state_dict: "0.bias". \n'
        '\tUnexpected key(s) in state_dict: "3.weight", "2.0.bias". \n'
        f"\tsize mismatch for 1.weight: copying a param with shape {lib.Size([5])} from "
        f"checkpoint, the shape in current model is {lib.Size([4])}."
    )


def test_load_copies_or_assigns(lib):
    layer = lib.nn.Linear(1, 1, bias=False)
    given = lib.full((1, 1), 7.0, dtype=lib.float64)
    layer.load_state_dict({"weight": given})
    assert (layer.weight.item(), layer.weight.dtype) == (7, lib.float32)
    layer.load_state_dict({"weight": given}, assign=True)
    assert layer.weight.data_ptr() == given.data_ptr()
    assert isinstance(layer.weight, lib.nn.Parameter) and layer.weight.requires_grad


def test_batch_norm_loads_a_checkpoint_without_its_counter(lib):
    layer = lib.nn.BatchNorm1d(2)
    old = {key: value for key, value in layer.state_dict().items() if "tracked" not in key}
    assert layer.load_state_dict(old) == ([], [])


def test_extra_state(lib):
    class Counted(lib.nn.Module):
        count = 0

        def get_extra_state(self):
            return {"count": 5}

        def set_extra_state(self, state):
            self.count = state["count"]

    model = lib.nn.Sequential(Counted())
    assert dict(model.state_dict()) == {"0._extra_state": {"count": 5}}
    model.load_state_dict(model.state_dict())
    assert model[0].count == 5
    assert model.load_state_dict({}, strict=False).missing_keys == ["0._extra_state"]


def test_parameter(lib):
    data = lib.ones(2)
    parameter = lib.nn.Parameter(data)
    assert parameter.data_ptr() == data.data_ptr() and not data.requires_grad
    assert type(parameter * 2) is lib.Tensor
    assert repr(parameter) == "Parameter containing:\ntensor([1., 1.], requires_grad=True)"
    with pytest.raises(RuntimeError):
        lib.nn.Parameter(lib.arange(3))


@pytest.mark.parametrize(
    "path", ["nn", "nn.functional", "nn.init", "nn.utils", "optim", "utils.data"]
)
def test_an_absent_name_says_that_andon_lacks_it(path):
    module = andon
    for name in path.split("."):
        module = getattr(module, name)
    with pytest.raises(AttributeError, match=f"andon does not provide torch.{path}.Absent"):
        _ = module.Absent


def test_nn_utils_is_not_hidden_by_the_one_in_modules(lib):
    assert lib.nn.utils.__name__.endswith(".nn.utils")
