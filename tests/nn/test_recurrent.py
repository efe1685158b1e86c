"""What the table of layers does not show of the recurrent ones, and `nn.utils.rnn`."""

import copy
import importlib
import io
import pickle

import numpy as np
import pytest

import andon
from andon import nn

KINDS = ["RNN", "GRU", "LSTM"]
LENGTHS = [2, 5, 1, 5]


def listed(state):
    return list(state) if isinstance(state, tuple) else [state]


def run_packed(lib, kind, **settings):
    """Every result and gradient of two layers over unsorted sequences, from a given state."""
    lib.manual_seed(0)
    layer = getattr(lib.nn, kind)(3, 6, 2, batch_first=True, bidirectional=True, **settings)
    x = lib.randn(4, 5, 3, requires_grad=True)
    states = [lib.randn(4, 4, settings.get("proj_size", 6), requires_grad=True)]
    states += [lib.randn(4, 4, 6, requires_grad=True)] * (kind == "LSTM")
    packed = lib.nn.utils.rnn.pack_padded_sequence(x, LENGTHS, True, enforce_sorted=False)
    output, last = layer(packed, tuple(states) if kind == "LSTM" else states[0])
    padded, lengths = lib.nn.utils.rnn.pad_packed_sequence(output, True, -1.0, total_length=6)
    sum((y * lib.rand(y.shape)).sum() for y in (padded, *listed(last))).backward()
    grads = [leaf.grad for leaf in (x, *states, *layer.parameters())]
    return [y.detach().numpy() for y in (*output, padded, lengths, *listed(last), *grads)]


@pytest.mark.parametrize(
    ("kind", "settings"), [*((kind, {}) for kind in KINDS), ("LSTM", {"proj_size": 2})]
)
def test_packed_sequences_match_pytorch(torch, kind, settings):
    results = (run_packed(lib, kind, **settings) for lib in (andon, torch))
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, strict=True)


@pytest.mark.parametrize("kind", KINDS)
def test_a_sequence_has_the_same_bits_alone_packed_and_step_by_step(kind):
    andon.manual_seed(0)
    layer, cell = getattr(nn, kind)(5, 270), getattr(nn, f"{kind}Cell")(5, 270)
    cell.load_state_dict({name[:-3]: value for name, value in layer.state_dict().items()})
    sequences = [andon.randn(length, 5) for length in LENGTHS * 4]
    packed, _ = layer(nn.utils.rnn.pack_sequence(sequences, enforce_sorted=False))
    expected = nn.utils.rnn.unpack_sequence(packed)[1]
    assert andon.equal(layer(sequences[1])[0], expected)
    state = None
    for x, h in zip(sequences[1], expected, strict=True):
        state = cell(x, state)
        assert andon.equal(listed(state)[0], h)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("features", "hidden", "batch_sizes"),
    [(3, 259, [7, 6, 6]), (530, 5, [270, 140, 100, 30]), (1, 16, [12, 12]), (16, 1, [3, 1])],
)
def test_fused_gradients_are_those_of_the_form_in_ops(kind, features, hidden, batch_sizes):
    """A recorded backward pass takes that form. The sizes cross the edges of the kernels' blocks."""
    andon.manual_seed(0)
    layer = getattr(nn, kind)(features, hidden, bidirectional=True, dtype=andon.float64)
    x = andon.randn(sum(batch_sizes), features, dtype=andon.float64, requires_grad=True)
    output, _ = layer(nn.utils.rnn.PackedSequence(x, andon.tensor(batch_sizes)))
    loss, leaves = output.data.square().sum(), [x, *layer.parameters()]
    recorded = andon.autograd.grad(loss, leaves, create_graph=True)
    andon.testing.assert_close(andon.autograd.grad(loss, leaves), recorded)


@pytest.mark.parametrize("kind", KINDS)
def test_a_weight_has_one_gradient_whichever_others_are_frozen(kind):
    layer, x = getattr(nn, kind)(2, 3), andon.randn(4, 2, 2)
    parameters = list(layer.parameters())
    together = andon.autograd.grad(layer(x)[0].sum(), parameters)
    for parameter, expected in zip(parameters, together, strict=True):
        layer.requires_grad_(False)
        parameter.requires_grad_()
        assert andon.equal(andon.autograd.grad(layer(x)[0].sum(), parameter)[0], expected)


def test_second_derivatives_through_a_cell_that_feeds_itself(lib):
    lib.manual_seed(0)
    shapes = [(1, 2), (8, 2)]
    leaves = [lib.randn(shape, dtype=lib.float64, requires_grad=True) for shape in shapes]

    def twice(x, weight):
        return lib.lstm_cell(x, lib.lstm_cell(x, (x, x), weight, weight), weight, weight)[1].sum()

    plain = lib.autograd.grad(twice(*leaves), leaves)
    lib.testing.assert_close(lib.autograd.grad(twice(*leaves), leaves, create_graph=True), plain)
    assert lib.autograd.gradgradcheck(twice, leaves)


@pytest.mark.parametrize("kind", KINDS)
def test_the_output_may_be_overwritten(kind):
    layer, x = getattr(nn, kind)(2, 3), andon.randn(4, 2, 2, requires_grad=True)
    (expected,) = andon.autograd.grad(layer(x)[0].relu().sum(), x)
    assert andon.equal(andon.autograd.grad(layer(x)[0].relu_().sum(), x)[0], expected)


def test_dropout_falls_between_layers_and_only_in_training(lib):
    lib.manual_seed(0)
    layer, x = lib.nn.GRU(3, 8, 2, dropout=0.5), lib.randn(5, 2, 3)
    (output, h), (_, h_in_eval) = layer(x), layer.eval()(x)
    assert (output != 0).all() and lib.equal(h[0], h_in_eval[0])
    assert not lib.allclose(h[1], h_in_eval[1])
    assert lib.equal(layer(x)[1], h_in_eval)


def test_an_empty_batch_gives_zero_gradients(lib):
    layer = lib.nn.LSTM(3, 4, bidirectional=True)
    output, (h, _) = layer(lib.zeros(2, 0, 3))
    output.sum().backward()
    assert (output.shape, h.shape) == ((2, 0, 8), (2, 0, 4))
    assert not layer.weight_hh_l0.grad.any()


def test_replaced_weights_are_used(lib):
    layer, x = lib.nn.RNN(1, 1, nonlinearity="relu", bias=False), lib.ones(1, 1)
    layer.flatten_parameters()
    layer.weight_ih_l0 = lib.nn.Parameter(lib.full((1, 1), 2.0))
    assert layer._flat_weights[0] is layer.all_weights[0][0] is layer.weight_ih_l0
    assert layer(x)[0].item() == 2
    layer._parameters["weight_ih_l0"] = lib.full((1, 1), 3.0)
    assert layer(x)[0].item() == 3
    # As weight dropout and weight norm do it.
    raw = lib.ones(1, 1, requires_grad=True)
    del layer.weight_ih_l0
    layer.weight_ih_l0 = raw * 4
    layer(x)[0].backward()
    assert raw.grad.item() == 4
    layer._flat_weights = [lib.full((1, 1), 5.0), layer.weight_hh_l0]
    assert layer(x)[0].item() == 5


def test_a_subclass_may_call_the_op_itself(lib):
    layer, x, h = lib.nn.GRU(2, 3), lib.ones(4, 1, 2), lib.ones(1, 1, 3)
    layer.check_forward_args(x, h, None)
    functions = importlib.import_module(f"{lib.__name__}._VF")
    output, _ = functions.gru(x, h, layer._flat_weights, True, 1, 0.0, True, False, False)
    assert lib.equal(output, layer(x, h)[0])


def test_weight_norm_trains_a_recurrent_weight(lib):
    lib.manual_seed(0)
    layer, x = lib.nn.GRU(2, 3), lib.randn(4, 2)
    before = layer(x)[0]
    lib.nn.utils.parametrizations.weight_norm(layer, "weight_hh_l0")
    lib.testing.assert_close(layer(x)[0], before)
    for _ in range(2):
        layer(x)[0].sum().backward()
    assert [p.grad.any().item() for p in layer.parameters()] == [True] * 5


def test_autocast_lowers_an_rnn_but_not_a_gru(lib):
    x, project = lib.ones(4, 2, 3), lib.nn.Linear(3, 3)
    with lib.autocast("cpu"):
        outputs = [lib.nn.RNN(3, 5)(project(x))[0], lib.nn.GRU(3, 5)(x)[0]]
    assert [y.dtype for y in outputs] == [lib.bfloat16, lib.float32]
    sum(y.sum() for y in outputs).backward()
    assert project.weight.grad.dtype == lib.float32


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_trains_its_own_weights(lib, clone):
    layer, x = lib.nn.LSTM(2, 3, 2).double(), lib.ones(4, 2, dtype=lib.float64)
    twin = clone(layer)
    assert lib.equal(twin(x)[0], layer(x)[0])
    twin(x)[0].sum().backward()
    assert all(p.grad is not None for p in twin.parameters())
    assert all(p.grad is None for p in layer.parameters())


def test_each_library_runs_the_others_saved_layer(torch):
    for source, target in ((andon, torch), (torch, andon)):
        layer, file = source.nn.GRU(2, 3, bidirectional=True), io.BytesIO()
        source.save(layer, file)
        loaded = target.load(io.BytesIO(file.getvalue()), weights_only=False)
        assert isinstance(loaded, target.nn.GRU)
        expected = layer(source.ones(4, 2))[0].tolist()
        np.testing.assert_allclose(loaded(target.ones(4, 2))[0].tolist(), expected, atol=1e-6)


def test_packing_and_back(lib):
    rnn = lib.nn.utils.rnn
    lists = [[1], [2, 3, 4], [5, 6]]
    packed = rnn.pack_sequence([lib.tensor(each) for each in lists], enforce_sorted=False)
    assert [part.tolist() for part in packed] == [
        [2, 5, 1, 3, 6, 4],
        [3, 2, 1],
        [1, 2, 0],
        [2, 0, 1],
    ]
    assert [each.tolist() for each in rnn.unpack_sequence(packed)] == lists
    padded, lengths = rnn.pad_packed_sequence(packed, batch_first=True, padding_value=9)
    assert padded.tolist() == [[1, 9, 9], [2, 3, 4], [5, 6, 9]]
    assert [each.tolist() for each in rnn.unpad_sequence(padded, lengths, True)] == lists
    assert packed.long() is packed and packed.cpu() is packed and not packed.is_cuda
    assert (packed.half().data.dtype, packed.half().batch_sizes.dtype) == (lib.float16, lib.int64)
    assert rnn.PackedSequence(packed[:2]).sorted_indices is None
    assert repr(copy.deepcopy(packed)).startswith("PackedSequence(data=tensor([2, 5, 1,")


@pytest.mark.parametrize(
    ("error", "message", "misuse"),
    [
        (ValueError, "hidden_size must be positive, got 0", lambda nn, z: nn.LSTM(3, 0)),
        (ValueError, "num_layers", lambda nn, z: nn.GRU(3, 4, 0)),
        (ValueError, r"\[0, 4\), got 4", lambda nn, z: nn.LSTM(3, 4, proj_size=4)),
        (ValueError, "only an LSTM", lambda nn, z: nn.GRU(3, 4, proj_size=2)),
        (ValueError, "dropout", lambda nn, z: nn.LSTM(3, 4, 2, dropout=True)),
        (ValueError, "'gelu'", lambda nn, z: nn.RNN(3, 4, nonlinearity="gelu")),
        (TypeError, "got 4.0", lambda nn, z: nn.RNN(3, 4.0)),
        (ValueError, "2-D or 3-D", lambda nn, z: nn.GRU(3, 4)(z(3))),
        (ValueError, "float64", lambda nn, z: nn.GRU(3, 4)(z(2, 3).double())),
        (RuntimeError, r"3, got shape \[2, 2, 5\]", lambda nn, z: nn.GRU(3, 4)(z(2, 2, 5))),
        (
            RuntimeError,
            r"\(1, 2, 4\), got \[2, 4\]",
            lambda nn, z: nn.GRU(3, 4)(z(2, 2, 3), z(2, 4)),
        ),
        (RuntimeError, "unbatched", lambda nn, z: nn.RNN(3, 4)(z(2, 3), z(1, 1, 4))),
        (TypeError, "pair", lambda nn, z: nn.LSTM(3, 4)(z(2, 2, 3), z(2, 1, 2, 4))),
        (ValueError, "1-D or 2-D", lambda nn, z: nn.LSTMCell(3, 4)(z(2, 2, 3))),
        (RuntimeError, "cell state", lambda nn, z: nn.LSTMCell(3, 4)(z(3), (z(4), z(5)))),
        (RuntimeError, "'gelu'", lambda nn, z: nn.RNNCell(3, 4, nonlinearity="gelu")(z(3))),
        (
            ValueError,
            "longest sequence's 3, got 2",
            lambda nn, z: nn.utils.rnn.pad_packed_sequence(
                nn.utils.rnn.pack_sequence([z(3)]), total_length=2
            ),
        ),
    ],
)
def test_bad_settings_and_inputs(lib, error, message, misuse):
    with pytest.raises(error, match=message if lib is andon else None):
        misuse(lib.nn, lib.zeros)


def test_dropout_on_one_layer_warns(lib):
    with pytest.warns(UserWarning, match="num_layers=1"):
        lib.nn.LSTM(2, 3, dropout=0.5)
