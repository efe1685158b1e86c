"""Attention and the Transformer: 3 samples of 4 queries and 5 keys, 8 wide, in 2 heads."""

from . import case


def padding(lib, length):
    return lib.arange(length) >= lib.tensor([[length], [2], [3]])


def causal(lib, length=4):
    return lib.ones(length, length, dtype=lib.bool).triu(1)


def qkv(query, key, value=None, keywords=lambda lib: {}):
    def inputs(lib):
        keys = lib.randn(key)
        return [lib.randn(query), keys, lib.randn(value) if value else keys, keywords(lib)]

    return inputs


def called_with(*shapes, keywords=lambda lib: {}):
    return lambda lib: [*map(lib.randn, shapes), keywords(lib)]


def attention_masks(lib):
    return {"key_padding_mask": padding(lib, 5), "attn_mask": causal(lib, 5)[:4]}


def without_weights(lib):
    return attention_masks(lib) | {"need_weights": False}


def per_head(heads):
    return lambda lib: {"attn_mask": lib.randn(heads, 4, 5), "average_attn_weights": False}


def decoder_masks(lib):
    return {
        "tgt_mask": causal(lib),
        "memory_mask": causal(lib, 5)[1:],
        "tgt_key_padding_mask": padding(lib, 4),
        "memory_key_padding_mask": padding(lib, 5),
    }


def encoder_masks(name):
    return lambda lib: {name: causal(lib, 5), "src_key_padding_mask": padding(lib, 5)}


def all_masks(lib):
    return decoder_masks(lib) | encoder_masks("src_mask")(lib)


def layer(kind, **options):
    return lambda lib: getattr(lib.nn, f"Transformer{kind}Layer")(8, 2, 12, 0.0, **options)


def norm(lib):
    return lib.nn.LayerNorm(8)


def custom_encoder(lib):
    return lib.nn.TransformerEncoder(layer("Encoder", bias=False)(lib), 1, None, False)


QUERIES, KEYS = (4, 3, 8), (5, 3, 8)
BATCH_QUERIES, BATCH_KEYS = (3, 4, 8), (3, 5, 8)
EXTRA_KEYS = {"add_bias_kv": True, "add_zero_attn": True}
UNUSUAL = {"layer_norm_eps": 0.1, "batch_first": True, "norm_first": True, "bias": False}

CASES = [
    case("MultiheadAttention", qkv(QUERIES, KEYS), 8, 2),
    case("MultiheadAttention", qkv(QUERIES, KEYS, KEYS, per_head(6)), 8, 2, bias=False),
    case("MultiheadAttention", qkv((4, 8), (5, 8), None, per_head(2)), 8, 2, batch_first=True),
    case("MultiheadAttention", qkv(QUERIES, (5, 3, 6), (5, 3, 7)), 8, 2, kdim=6, vdim=7),
    *(
        case("MultiheadAttention", qkv(*shapes, None, keywords), 8, 2, **options)
        for keywords in (attention_masks, without_weights)
        for shapes, options in (
            ((BATCH_QUERIES, BATCH_KEYS), {"batch_first": True}),
            ((QUERIES, KEYS), EXTRA_KEYS),
        )
    ),
    case("TransformerEncoderLayer", KEYS, 8, 2, 12, 0.0),
    case("TransformerEncoderLayer", (5, 8), 8, 2, 12, 0.0, lambda lib: lib.nn.GELU("tanh")),
    case(
        "TransformerEncoderLayer",
        called_with(BATCH_KEYS, keywords=encoder_masks("src_mask")),
        *(8, 2, 12, 0.0, "gelu"),
        **UNUSUAL,
    ),
    case(
        "TransformerDecoderLayer", called_with(QUERIES, KEYS), 8, 2, 12, 0.0, lambda lib: lib.tanh
    ),
    case(
        "TransformerDecoderLayer",
        called_with(BATCH_QUERIES, BATCH_KEYS, keywords=decoder_masks),
        *(8, 2, 12, 0.0, "gelu"),
        **UNUSUAL,
    ),
    case(
        "TransformerEncoder",
        called_with(BATCH_KEYS, keywords=encoder_masks("mask")),
        *(layer("Encoder", batch_first=True), 2, norm),
    ),
    case("TransformerEncoder", (5, 8), layer("Encoder"), 1, enable_nested_tensor=False),
    case(
        "TransformerDecoder",
        called_with(QUERIES, KEYS, keywords=decoder_masks),
        *(layer("Decoder"), 2, norm),
    ),
    case("Transformer", called_with(KEYS, QUERIES, keywords=all_masks), 8, 2, 2, 2, 12, 0.0),
    case(
        "Transformer",
        called_with(BATCH_KEYS, BATCH_QUERIES, keywords=all_masks),
        *(8, 2, 1, 2, 12, 0.0, "gelu"),
        **UNUSUAL,
    ),
    case(
        "Transformer",
        called_with((5, 8), (4, 8), keywords=lambda lib: {"tgt_mask": causal(lib)}),
        *(8, 2, 1, 1, 12, 0.0),
        custom_encoder=custom_encoder,
    ),
]
