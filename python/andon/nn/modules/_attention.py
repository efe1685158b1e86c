"""Multi-head attention."""

from __future__ import annotations

from typing import Any

import andon
from andon import _C, Tensor
from andon.nn import functional as F
from andon.nn import init
from andon.nn.functional._attention import _attend
from andon.nn.parameter import Parameter

from .linear import Linear
from .module import Module

__all__ = ["MultiheadAttention"]


class NonDynamicallyQuantizableLinear(Linear):
    """A `Linear`, under the name that pickles of `MultiheadAttention` give its `out_proj`."""

    __module__ = "andon.nn.modules.linear"


class MultiheadAttention(Module):
    """Lets each query take a weighted mean of the values, in `num_heads` subspaces at once.

    `kdim` and `vdim` are the widths of key and value, if not `embed_dim`. `add_bias_kv` appends a
    learned key and value, and `add_zero_attn` one of zeros. `dropout` applies to the weights.
    """

    __module__ = "andon.nn.modules.activation"
    __constants__ = ["batch_first"]

    in_proj_weight: Tensor
    q_proj_weight: Tensor
    k_proj_weight: Tensor
    v_proj_weight: Tensor
    in_proj_bias: Tensor
    bias_k: Tensor | None
    bias_v: Tensor | None

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        given = f"got {embed_dim} and {num_heads}"
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(
                f"MultiheadAttention: embed_dim and num_heads must be positive, {given}"
            )
        if embed_dim % num_heads != 0:
            raise AssertionError(
                f"MultiheadAttention: embed_dim must be divisible by num_heads, {given}"
            )
        super().__init__()
        self.embed_dim = embed_dim
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self._qkv_same_embed_dim = is_stacked = self.kdim == self.vdim == embed_dim
        self.num_heads = num_heads
        self.head_dim = embed_dim // num_heads
        self.dropout = dropout
        self.batch_first = batch_first
        self.add_zero_attn = add_zero_attn

        def empty_if(is_wanted: bool, *shape: int) -> Parameter | None:
            return Parameter(andon.empty(shape, device=device, dtype=dtype)) if is_wanted else None

        self.register_parameter("in_proj_weight", empty_if(is_stacked, 3 * embed_dim, embed_dim))
        for name, width in (("q", embed_dim), ("k", self.kdim), ("v", self.vdim)):
            self.register_parameter(
                f"{name}_proj_weight", empty_if(not is_stacked, embed_dim, width)
            )
        self.register_parameter("in_proj_bias", empty_if(bias, 3 * embed_dim))
        self.bias_k = empty_if(add_bias_kv, 1, 1, embed_dim)
        self.bias_v = empty_if(add_bias_kv, 1, 1, embed_dim)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _in_proj_weights(self) -> list[Tensor]:
        if self._qkv_same_embed_dim:
            return [self.in_proj_weight]
        return [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]

    def _reset_parameters(self) -> None:
        """Redraws all but the weight of `out_proj`."""
        for weight in self._in_proj_weights():
            init.xavier_uniform_(weight)
        for bias in (self.in_proj_bias, self.out_proj.bias):
            if bias is not None:
                init.zeros_(bias)
        for extra in (self.bias_k, self.bias_v):
            if extra is not None:
                init.xavier_normal_(extra)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickles from older releases of PyTorch lack these.
        super().__setstate__({"_qkv_same_embed_dim": True, "batch_first": False, **state})

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Returns the output and the weights, of shape (batch, [heads,] queries, keys).

        `key_padding_mask` is (batch, keys); `attn_mask` is (queries, keys) or (batch * heads,
        queries, keys). A bool mask hides where it is true, and a floating one is added to the scores.
        `is_causal` promises that `attn_mask` is the causal mask. Without `need_weights`, memory
        is linear in the length.
        """
        inputs, weights, out_proj = (query, key, value), self._in_proj_weights(), self.out_proj
        if _C._has_torch_function((*inputs, *weights, out_proj.weight)):
            return self._call_function(
                inputs,
                key_padding_mask=key_padding_mask,
                need_weights=need_weights,
                attn_mask=attn_mask,
                average_attn_weights=average_attn_weights,
                is_causal=is_causal,
            )
        return _attend(
            *inputs,
            self.embed_dim,
            self.num_heads,
            weights,
            self.in_proj_bias,
            out_proj.weight,
            out_proj.bias,
            self.bias_k,
            self.bias_v,
            bool(self.add_zero_attn),
            self.dropout if self.training else 0.0,
            key_padding_mask,
            attn_mask,
            bool(is_causal),
            bool(need_weights),
            bool(average_attn_weights),
            bool(self.batch_first),
        )

    def _call_function(
        self, inputs: tuple[Tensor, Tensor, Tensor], **options: Any
    ) -> tuple[Tensor, Tensor | None]:
        """`forward` through the public function, which `__torch_function__` handlers look for.

        That function has no `batch_first`, so this way costs copies.
        """
        is_swapped = self.batch_first and inputs[0].dim() == 3
        # Inputs that are one tensor stay one, and share their projection.
        arranged = {id(x): x.transpose(0, 1) if is_swapped else x for x in inputs}
        query, key, value = (arranged[id(x)] for x in inputs)
        output, weights = F.multi_head_attention_forward(
            query,
            key,
            value,
            self.embed_dim,
            self.num_heads,
            self.in_proj_weight,
            self.in_proj_bias,
            self.bias_k,
            self.bias_v,
            self.add_zero_attn,
            self.dropout,
            self.out_proj.weight,
            self.out_proj.bias,
            training=self.training,
            use_separate_proj_weight=not self._qkv_same_embed_dim,
            q_proj_weight=self.q_proj_weight,
            k_proj_weight=self.k_proj_weight,
            v_proj_weight=self.v_proj_weight,
            **options,
        )
        return output.transpose(0, 1).contiguous() if is_swapped else output, weights

    def merge_masks(
        self, attn_mask: Tensor | None, key_padding_mask: Tensor | None, query: Tensor
    ) -> tuple[Tensor | None, int | None]:
        """One mask for batch-first self-attention, and its kind.

        Kind 1 is the padding mask alone, and kind 2 has shape (batch, heads, length, length).
        """
        if attn_mask is None:
            return key_padding_mask, None if key_padding_mask is None else 1
        batch, length, _ = query.shape
        shape = (batch, self.num_heads, length, length)
        mask = attn_mask.view(shape) if attn_mask.dim() == 3 else attn_mask.expand(shape)
        return mask if key_padding_mask is None else mask + key_padding_mask[:, None, None], 2
