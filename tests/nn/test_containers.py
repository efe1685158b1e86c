"""Sequential, and the lists and dicts of modules and parameters."""

from collections import OrderedDict

import pytest


def kinds(modules):
    return " ".join(type(module).__name__ for module in modules)


@pytest.mark.parametrize("container", ["Sequential", "ModuleList"])
def test_list_operations_keep_the_keys_numbered(lib, container):
    nn = lib.nn
    modules = getattr(nn, container)()
    modules.append(nn.ReLU())
    modules.extend([nn.Tanh(), nn.GELU()])
    modules.insert(1, nn.ELU())
    modules[-1] = nn.SiLU()
    assert kinds(modules) == "ReLU ELU Tanh SiLU"
    assert kinds(modules[1:3] + modules[:1]) == "ELU Tanh ReLU"
    assert kinds([modules.pop(1)]) == "ELU"
    del modules[:1]
    assert kinds(modules) == "Tanh SiLU"
    assert list(modules._modules) == ["0", "1"]
    with pytest.raises(IndexError):
        modules[2]
    with pytest.raises(TypeError):
        modules.append(3)


def test_sequential_names_and_repeats(lib):
    nn = lib.nn
    model = nn.Sequential(OrderedDict(first=nn.Hardtanh(1, 2), second=nn.Threshold(1.5, 9)))
    assert model(lib.tensor([0.0, 5.0])).tolist() == [9, 2]
    assert model[1] is model.second is model[1:].second
    assert len(2 * model) == 4


def test_repr_nests_and_groups(lib):
    nn = lib.nn
    block = nn.Sequential(nn.ReLU())
    model = nn.ModuleDict(
        {"list": nn.ModuleList([block, block, nn.Tanh()]), "raw": nn.ParameterList([lib.ones(2)])}
    )
    assert repr(model).splitlines() == [
        "ModuleDict(",
        "  (list): ModuleList(",
        "    (0-1): 2 x Sequential(",
        "      (0): ReLU()",
        "    )",
        "    (2): Tanh()",
        "  )",
        f"  (raw): ParameterList(  (0): Parameter containing: [{lib.float32} of size 2])",
        ")",
    ]


def test_module_dict(lib):
    nn = lib.nn
    modules = nn.ModuleDict({"z": nn.ReLU(), "a": nn.Linear(1, 1, False)})
    modules.update([("m", nn.Tanh())])
    assert list(modules) == ["z", "a", "m"]
    assert kinds([modules.pop("z"), *modules.values()]) == "ReLU Linear Tanh"
    assert "a" in modules and "z" not in modules
    assert list(modules.state_dict()) == ["a.weight"]


def test_parameter_list_wraps_tensors_only(lib):
    values = lib.nn.ParameterList([lib.ones(1), "label"])
    values += [lib.zeros(2)]
    assert isinstance(values[-1], lib.nn.Parameter) and values[1] == "label"
    assert list(values.state_dict()) == ["0", "2"]
    assert len(values[1:]) == 2
    with pytest.raises(IndexError):
        values[3]
    with pytest.raises(TypeError):
        values.extend(lib.ones(2))


def test_parameter_dict_sorts_a_plain_dict(lib):
    values = lib.nn.ParameterDict({"b": lib.ones(1), "a": lib.ones(2)})
    values |= lib.nn.ParameterDict([("d", lib.ones(3)), ("c", None)])
    assert list(values) == ["a", "b", "d", "c"]
    assert values.popitem() == ("c", None)
    assert values.get("c", 5) == 5
    assert values.pop("a").shape == (2,)
    assert list(values.copy().state_dict()) == ["b", "d"]
