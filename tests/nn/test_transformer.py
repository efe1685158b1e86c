"""What the layer table does not show: the guarantees, bad input, pickles and the C++ twins."""

import importlib
import io
import os
import subprocess
from pathlib import Path

import pytest

import andon
from andon import nn

TWINS_PROGRAM = Path(andon._C.__file__).parents[2] / "tests/cpp/transformer_test"


@pytest.fixture(autouse=True)
def seeded():
    andon.manual_seed(0)


def padding_after(lengths, length):
    return andon.arange(length) >= andon.tensor(lengths).unsqueeze(1)


def gradients(output, module, *inputs):
    weights = andon.rand(output.shape, generator=andon.Generator())
    return andon.autograd.grad(output, [*inputs, *module.parameters()], weights)


def all_equal(first, second):
    return all(andon.equal(a, b) for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize("is_bool", [True, False])
@pytest.mark.parametrize("is_causal", [True, False])
def test_a_sample_of_only_padding_gets_zero_attention(need_weights, is_bool, is_causal):
    attention = nn.MultiheadAttention(8, 2, dropout=0.1, batch_first=True)
    for bias in (attention.in_proj_bias, attention.out_proj.bias):
        nn.init.normal_(bias)
    x = andon.randn(3, 5, 8, requires_grad=True)
    padding = padding_after([5, 0, 2], 5)
    padding = padding if is_bool else andon.zeros(3, 5).masked_fill(padding, -andon.inf)
    mask = nn.Transformer.generate_square_subsequent_mask(5) if is_causal else None
    output, weights = attention(x, x, x, padding, need_weights, mask, is_causal=is_causal)

    assert andon.equal(output[1], attention.out_proj.bias.expand(5, 8))
    assert not weights[1].any() and weights[0].any() if need_weights else weights is None
    x_grad, *rest = gradients(output, attention, x)
    assert not x_grad[1].any() and x_grad[0].all()
    assert all(grad.isfinite().all() for grad in (x_grad, *rest))


def test_a_transformer_trains_beside_a_sample_of_only_padding():
    model = nn.Transformer(8, 2, 2, 2, 16, batch_first=True)
    padding = padding_after([5, 0, 2], 5)
    masks = {f"{name}_key_padding_mask": padding for name in ("src", "tgt", "memory")}
    causal = nn.Transformer.generate_square_subsequent_mask(5)
    output = model(andon.randn(3, 5, 8), andon.randn(3, 5, 8), tgt_mask=causal, **masks)
    assert all(tensor.isfinite().all() for tensor in (output, *gradients(output, model)))


@pytest.mark.parametrize("mode", [andon.no_grad, andon.inference_mode])
def test_an_encoder_gives_the_same_bits_without_grad(mode):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2).eval()
    x, padding = andon.randn(3, 5, 8), padding_after([5, 0, 2], 5)
    recorded = encoder(x, src_key_padding_mask=padding)
    with mode():
        assert andon.equal(encoder(x, src_key_padding_mask=padding), recorded)
    assert recorded[padding].all()


@pytest.mark.parametrize("batch_first", [True, False])
def test_a_sample_has_the_same_bits_alone_and_in_a_batch(batch_first):
    model = nn.Transformer(16, 2, 1, 1, 32, batch_first=batch_first).eval()
    dim = 0 if batch_first else 1
    src, tgt = (andon.randn(3, length, 16).movedim(0, dim) for length in (70, 9))
    alone = model(src.select(dim, 1), tgt.select(dim, 1))
    assert andon.equal(model(src, tgt).select(dim, 1), alone)


@pytest.mark.parametrize("has_padding", [True, False])
def test_recognising_the_causal_mask_changes_no_bit(has_padding):
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, dropout=0.2), 1)
    x = andon.randn(300, 2, 8, requires_grad=True)
    padding = padding_after([300, 123], 300) if has_padding else None
    causal = nn.Transformer.generate_square_subsequent_mask(300)

    def results(mask, hint):
        andon.manual_seed(1)
        output = encoder(x, mask, padding, hint)
        return [output, *gradients(output, encoder, x)]

    unrecognised = results(causal.expand(4, 300, 300), None)
    for mask, hint in ((causal, None), (causal, True), (causal, False), (causal != 0, None)):
        assert all_equal(results(mask, hint), unrecognised)


def test_a_learned_mask_that_starts_out_causal_gets_its_gradient():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, dropout=0), 1)
    bias = andon.zeros(4, 4, requires_grad=True)
    output = encoder(andon.randn(4, 3, 8), bias + nn.Transformer.generate_square_subsequent_mask(4))
    grad = gradients(output, encoder, bias)[0]
    assert grad[1:].tril(1).any() and not grad.triu(1).any()


def test_layers_are_told_of_a_causal_mask_and_given_floating_ones(lib):
    calls = []

    class Recorder(lib.nn.TransformerEncoderLayer):
        def _sa_block(self, x, attn_mask, key_padding_mask, is_causal=False):
            calls.append((attn_mask.dtype, is_causal))
            return super()._sa_block(x, attn_mask, key_padding_mask, is_causal)

    encoder = lib.nn.TransformerEncoder(Recorder(8, 2, 16, batch_first=True), 1)
    later = lib.ones(4, 4, dtype=lib.bool).triu(1)
    for mask in (later, later.t()):
        encoder(lib.ones(3, 4, 8), mask)
    assert calls == [(lib.float32, True), (lib.float32, False)]


@pytest.mark.parametrize("need_weights", [True, False])
def test_dropout_applies_to_the_weights_in_training_only(lib, need_weights):
    attention = lib.nn.MultiheadAttention(8, 2, dropout=1.0)
    x = lib.rand(4, 3, 8)
    assert not attention(x, x, x, need_weights=need_weights)[0].any()
    assert attention.eval()(x, x, x, need_weights=need_weights)[0].all()


def test_copies_of_a_decoder_layer_keep_an_activation_that_is_a_module():
    layer = nn.TransformerDecoderLayer(8, 2, 16, dropout=0, activation=nn.SiLU())
    x = andon.randn(4, 8)
    assert andon.equal(nn.TransformerDecoder(layer, 1)(x, x), layer(x, x))


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize(("queries", "keys", "batch"), [(0, 3, 2), (3, 0, 2), (3, 3, 0)])
def test_empty_inputs(need_weights, queries, keys, batch):
    attention = nn.MultiheadAttention(8, 2)
    query, key = andon.ones(queries, batch, 8), andon.ones(keys, batch, 8)
    output = attention(query, key, key, andon.zeros(batch, keys), need_weights)[0]
    assert output.shape == query.shape and not output.any()
    assert all(grad.isfinite().all() for grad in gradients(output, attention))


def test_the_causal_hint_lets_any_tensor_stand_for_the_mask(lib):
    attention, x = lib.nn.MultiheadAttention(8, 2), lib.randn(4, 3, 8)
    hinted = attention(x, x, x, None, False, lib.zeros(1, 1), is_causal=True)[0]
    assert lib.allclose(hinted, attention(x, x, x, attn_mask=causal(lib, 4))[0], atol=1e-6)


@pytest.mark.parametrize("need_weights", [True, False])
def test_autocast(lib, need_weights):
    lib.manual_seed(0)
    attention, x = lib.nn.MultiheadAttention(8, 2, add_bias_kv=True), lib.randn(4, 3, 8)
    arguments = (x, x, x, lib.zeros(3, 4), need_weights, causal(lib, 4))
    with lib.autocast("cpu"):
        output = attention(*arguments)[0]
    assert output.dtype == lib.bfloat16
    assert lib.allclose(output.float(), attention(*arguments)[0], atol=0.03)
    output.sum().backward()
    assert attention.bias_k.grad.dtype == lib.float32


def test_the_fast_path_switch_keeps_its_setting(lib):
    switch = importlib.import_module(f"{lib.__name__}.backends.mha")
    for setting in (False, True):
        switch.set_fastpath_enabled(setting)
        assert switch.get_fastpath_enabled() is setting


@pytest.mark.parametrize("options", [{"batch_first": True}, {"vdim": 4, "add_bias_kv": True}])
def test_handlers_see_the_public_function(lib, options):
    seen = []

    class Watched(lib.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append(func)
            return super().__torch_function__(func, types, args, kwargs)

    attention, x = lib.nn.MultiheadAttention(8, 2, **options), lib.randn(4, 4, 8)
    rest = (x, x[..., : attention.vdim], lib.randn(4, 4), True, causal(lib, 4), False)
    results = attention(x.as_subclass(Watched), *rest)
    assert lib.nn.functional.multi_head_attention_forward in seen
    for actual, expected in zip(results, attention(x, *rest), strict=True):
        assert type(actual) is Watched and lib.allclose(actual, expected, atol=1e-6)


def test_merge_masks(lib):
    attention, x = lib.nn.MultiheadAttention(8, 2), lib.ones(3, 2, 8)
    pairs, padding = lib.tensor([[0.0, 1], [2, 3]]), lib.tensor([[0.0, 10], [0, 20], [0, 30]])
    assert attention.merge_masks(None, None, x) == (None, None)
    assert attention.merge_masks(None, padding, x)[1] == 1
    merged, kind = attention.merge_masks(pairs, padding, x)
    assert (
        kind == 2 and merged.shape == (3, 2, 2, 2) and merged[1, 1].tolist() == [[0, 21], [2, 23]]
    )


def attend(lib, query=(4, 3, 8), key=(5, 3, 8), value=None, **masks):
    inputs = [lib.ones(shape) for shape in (query, key, value or key)]
    return lib.nn.MultiheadAttention(8, 2)(*inputs, **masks)


def transform(lib, src=(5, 3, 8), tgt=(4, 3, 8), **masks):
    return lib.nn.Transformer(8, 2, 1, 1, 4)(lib.ones(src), lib.ones(tgt), **masks)


def causal(lib, size):
    return lib.nn.Transformer.generate_square_subsequent_mask(size)


MISUSES = [
    (AssertionError, "divisible by num_heads, got 10 and 3", lambda t: t.nn.Transformer(10, 3)),
    (ValueError, "positive, got 8 and 0", lambda t: t.nn.MultiheadAttention(8, 0)),
    (RuntimeError, "'tanh'", lambda t: t.nn.TransformerDecoderLayer(8, 2, activation="tanh")),
    (AssertionError, r"embed_dim 8, got shape \[4, 3, 6\]", lambda t: attend(t, (4, 3, 6))),
    (AssertionError, r"3-D.*\[4, 8\], \[5, 3, 8\]", lambda t: attend(t, (4, 8))),
    (AssertionError, r"\[5, 3, 8\] and \[6, 3, 8\]", lambda t: attend(t, value=(6, 3, 8))),
    (AssertionError, r"value of shape \[5, 3, 7\]", lambda t: attend(t, value=(5, 3, 7))),
    (
        AssertionError,
        r"key_padding_mask must have shape \[3, 5\] \(batch, keys\), got \[5, 3\]",
        lambda t: attend(t, key_padding_mask=t.zeros(5, 3)),
    ),
    (AssertionError, r"\[4, 5\].*got \[5\]", lambda t: attend(t, attn_mask=t.zeros(5))),
    (
        AssertionError,
        "attn_mask must be bool or floating",
        lambda t: attend(t, attn_mask=t.zeros(4, 5, dtype=t.uint8)),
    ),
    (
        AssertionError,
        "src_key_padding_mask must be bool or floating",
        lambda t: transform(t, src_key_padding_mask=t.zeros(3, 5, dtype=t.int64)),
    ),
    (RuntimeError, r"\[4, 4\].*got \[5, 5\]", lambda t: transform(t, tgt_mask=causal(t, 5))),
    (RuntimeError, "needs that mask", lambda t: transform(t, tgt_is_causal=True)),
    (RuntimeError, r"batch size.*\[5, 2, 8\] and \[4, 3, 8\]", lambda t: transform(t, (5, 2, 8))),
    (RuntimeError, r"d_model 8.*\[5, 3, 6\]", lambda t: transform(t, (5, 3, 6))),
]


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize(("error", "message", "misuse"), MISUSES)
def test_bad_input_is_named(lib, error, message, misuse):
    with pytest.raises(error, match=message if lib is andon else None):
        misuse(lib)


@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_whole_models_pass_between_the_libraries(torch, activation):
    for writer, reader in ((andon, torch), (torch, andon)):
        model = writer.nn.Transformer(
            8, 2, 1, 1, 16, activation=activation, batch_first=True
        ).eval()
        file = io.BytesIO()
        writer.save(model, file)
        file.seek(0)
        loaded = reader.load(file, weights_only=False)
        assert isinstance(loaded.encoder.layers[0].self_attn, reader.nn.MultiheadAttention)
        x = writer.randn(2, 3, 8)
        y = reader.tensor(x.tolist())
        with reader.no_grad():
            actual = loaded(y, y).flatten().tolist()
        assert actual == pytest.approx(model(x, x).flatten().tolist(), abs=1e-5)


def twins(x, y, padding):
    """The modules of transformer_test.cpp, and how each is called."""
    mask = nn.Transformer.generate_square_subsequent_mask(5)
    unusual = {"layer_norm_eps": 0.1, "batch_first": True, "norm_first": True, "bias": False}

    def encoder():
        return nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 12, 0.2, "gelu"), 2)

    def decoder():
        layer = nn.TransformerDecoderLayer(8, 2, 12, activation=andon.tanh, **unusual)
        return nn.TransformerDecoder(layer, 2, nn.LayerNorm(8))

    return {
        "attention": (
            lambda: nn.MultiheadAttention(8, 2, 0.2, True, True, True, kdim=3, vdim=4),
            lambda m: m(x, y[..., :3], y[..., :4], padding, True, mask)[0],
        ),
        "encoder": (encoder, lambda m: m(x, mask, padding)),
        "decoder": (decoder, lambda m: m(x, y, mask, mask.t(), padding, padding)),
        "transformer": (
            lambda: nn.Transformer(8, 2, 2, 3, 12, **unusual),
            lambda m: m(x, y, None, mask, None, padding, None, padding),
        ),
        "custom": (
            lambda: nn.Transformer(8, 2, 1, 1, 12, custom_encoder=encoder()),
            lambda m: m(x[0], y[0], mask),
        ),
    }


def test_cpp_twins_give_the_same_bits_and_share_checkpoints(tmp_path):
    inputs = [andon.randn(5, 5, 8), andon.randn(5, 5, 8), padding_after([5, 0, 2, 4, 1], 5)]
    andon.save(inputs, tmp_path / "inputs.pt")
    expected = {}
    for name, (make, call) in twins(*inputs).items():
        andon.manual_seed(1)
        module = make()
        initial = andon.fingerprint(module)
        with andon.no_grad():
            for parameter in module.parameters():
                parameter.add_(andon.rand(parameter.shape, generator=andon.Generator()), alpha=0.1)
        andon.save(module.state_dict(), tmp_path / f"{name}.python.pt")
        output = call(module)
        output.square().sum().backward()
        expected[name] = (make, initial, [output, *(p.grad for p in module.parameters())])

    environment = os.environ | {"ANDON_TWINS_FOLDER": str(tmp_path)}
    subprocess.run([TWINS_PROGRAM, "--gtest_filter=*Python*"], env=environment, check=True)
    for name, (make, initial, results) in expected.items():
        assert all_equal(andon.load(tmp_path / f"{name}.results.pt"), results), name
        module = make()
        module.load_state_dict(andon.load(tmp_path / f"{name}.cpp.pt"))
        assert andon.fingerprint(module) == initial, name
