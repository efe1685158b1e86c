"""Attention."""

from __future__ import annotations

from typing import Any

import andon
from andon import Tensor
from andon._C import _ops

__all__ = [
    "_canonical_mask",
    "_none_or_dtype",
    "multi_head_attention_forward",
    "scaled_dot_product_attention",
]

scaled_dot_product_attention = _ops.scaled_dot_product_attention


def _none_or_dtype(input: Tensor | None) -> andon.dtype | None:
    return None if input is None else input.dtype


def _canonical_mask(
    mask: Tensor | None,
    mask_name: str,
    other_type: andon.dtype | None,
    other_name: str,
    target_type: andon.dtype,
    check_other: bool = True,
) -> Tensor | None:
    """A mask as numbers to add to the scores. Models derived from PyTorch's layers call this.

    The `other` arguments serve only PyTorch's warning about masks of two dtypes, which work here.
    """
    if mask is None or mask.is_floating_point():
        return mask
    if mask.dtype != andon.bool:
        raise AssertionError(f"{mask_name} must be bool or floating, got {mask.dtype}")
    return _ops._additive_mask(mask, target_type)


def _attend(*arguments: Any) -> tuple[Tensor, Tensor | None]:
    try:
        return _ops._multi_head_attention(*arguments)
    except ValueError as error:
        # PyTorch's type for these, which C++ has no kind for.
        raise AssertionError(*error.args) from None


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """`MultiheadAttention` as a function, for inputs whose first dim is the sequence.

    `static_k` and `static_v`, of shape (batch * heads, keys, head width), take the place of the
    projected key and value.
    """
    separate = [q_proj_weight, k_proj_weight, v_proj_weight]
    return _attend(
        query,
        key,
        value,
        embed_dim_to_check,
        num_heads,
        separate if use_separate_proj_weight else [in_proj_weight],
        in_proj_bias,
        out_proj_weight,
        out_proj_bias,
        bias_k,
        bias_v,
        bool(add_zero_attn),
        dropout_p if training else 0.0,
        key_padding_mask,
        attn_mask,
        bool(is_causal),
        bool(need_weights),
        bool(average_attn_weights),
        False,
        static_k,
        static_v,
    )
