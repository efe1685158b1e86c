def _init_bilinear(weight: Tensor, bias: Tensor | None) -> None: ...
def _weigh_losses(
    losses: Tensor, weight: Tensor, reduction: int, by_total_weight: bool, /
) -> Tensor: ...
def _kl_div_per_sample(input: Tensor, target: Tensor, log_target: bool, /) -> Tensor: ...
def _triplet_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    distance: Callable[[Tensor, Tensor], Tensor],
    margin: float,
    swap: bool,
    reduction: int,
    /,
) -> Tensor: ...
def _embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None,
    max_norm: float | None,
    norm_type: float,
    scale_grad_by_freq: bool,
    mode: str,
    sparse: bool,
    per_sample_weights: Tensor | None,
    include_last_offset: bool,
    padding_idx: int | None,
) -> Tensor: ...
def _draw_singular_vectors(weight: Tensor, dim: int, eps: float, /) -> tuple[Tensor, Tensor]: ...
def _refine_singular_vectors(
    weight: Tensor, dim: int, u: Tensor, v: Tensor, steps: int, eps: float, u_first: bool, /
) -> None: ...
def _spectral_normalize(weight: Tensor, dim: int, u: Tensor, v: Tensor, /) -> Tensor: ...
def _adaptive_widths(
    in_features: int, cutoffs: Sequence[int], div_value: float, /
) -> list[int]: ...
def _adaptive_loss(
    input: Tensor,
    target: Tensor,
    cutoffs: Sequence[int],
    scores: Callable[[int, Tensor], Tensor],
    /,
) -> tuple[Tensor, Tensor]: ...
def _adaptive_log_prob(
    input: Tensor, cutoffs: Sequence[int], scores: Callable[[int, Tensor], Tensor], /
) -> Tensor: ...
def _adaptive_predict(
    input: Tensor, cutoffs: Sequence[int], scores: Callable[[int, Tensor], Tensor], /
) -> Tensor: ...
