"""The Kullback-Leibler divergence, by the classes of both distributions."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import andon
from andon import Tensor
from andon.nn import functional as F

from .bernoulli import Bernoulli
from .categorical import Categorical
from .distribution import Distribution
from .exp_family import ExponentialFamily
from .exponential import Exponential
from .gumbel import Gumbel
from .independent import Independent
from .laplace import Laplace
from .normal import Normal
from .one_hot_categorical import OneHotCategorical
from .transformed_distribution import TransformedDistribution
from .uniform import Uniform
from .utils import _LOG_ROOT_TAU, _sum_rightmost

__all__ = ["kl_divergence", "register_kl"]

_Divergence = Callable[[Any, Any], Tensor]
_KL_REGISTRY: dict[tuple[type, type], _Divergence] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_Divergence], _Divergence]:
    """Decorates the function that `kl_divergence` calls for these classes and their subclasses."""
    for kind in type_p, type_q:
        if not (isinstance(kind, type) and issubclass(kind, Distribution)):
            raise TypeError(f"register_kl takes subclasses of Distribution, got {kind!r}")

    def register(function: _Divergence) -> _Divergence:
        _KL_REGISTRY[type_p, type_q] = function
        _closest.cache_clear()
        return function

    return register


@cache
def _closest(type_p: type, type_q: type) -> _Divergence | None:
    p_first = [(p, q) for p in type_p.__mro__ for q in type_q.__mro__ if (p, q) in _KL_REGISTRY]
    if not p_first:
        return None
    q_first = min(p_first, key=lambda pair: type_q.__mro__.index(pair[1]))
    if _KL_REGISTRY[p_first[0]] is not _KL_REGISTRY[q_first]:
        warnings.warn(
            f"kl_divergence({type_p.__name__}, {type_q.__name__}) is ambiguous: "
            f"register_kl({p_first[0][0].__name__}, {q_first[1].__name__}) settles it",
            RuntimeWarning,
            stacklevel=3,
        )
    return _KL_REGISTRY[p_first[0]]


def _unknown(p: Distribution, q: Distribution) -> NotImplementedError:
    return NotImplementedError(
        f"no KL divergence is registered from this {type(p).__name__} to this {type(q).__name__}"
    )


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of `p.log_prob(x) - q.log_prob(x)` over samples of `p`, for each of the batch."""
    function = _closest(type(p), type(q))  # type: ignore[arg-type]
    if function is None:
        raise _unknown(p, q)
    return function(p, q)


def _weighted(p_probs: Tensor, q_probs: Tensor, log_ratio: Tensor) -> Tensor:
    """The terms of a discrete divergence, whose logarithms are clamped or infinite at 0."""
    is_regular = (p_probs != 0) & (q_probs != 0)
    terms = p_probs * andon.where(is_regular, log_ratio, 0)
    return terms.masked_fill((p_probs != 0) & (q_probs == 0), math.inf)


@register_kl(Bernoulli, Bernoulli)
def _bernoullis(p: Bernoulli, q: Bernoulli) -> Tensor:
    ones = _weighted(p.probs, q.probs, F.logsigmoid(p.logits) - F.logsigmoid(q.logits))
    return ones + _weighted(
        1 - p.probs, 1 - q.probs, F.logsigmoid(-p.logits) - F.logsigmoid(-q.logits)
    )


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _categoricals(p: Categorical, q: Categorical) -> Tensor:
    return _weighted(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Normal, Normal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return 0.5 * (ratio.square() - 1 + ((p.loc - q.loc) / q.scale).square()) - ratio.log()


@register_kl(ExponentialFamily, ExponentialFamily)
def _within_a_family(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise _unknown(p, q)
    return q._log_normalizer(*q._natural_params) - p._tangent_at(q._natural_params)


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise _unknown(p, q)
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed_alike(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise _unknown(p, q)
    return kl_divergence(p.base_dist, q.base_dist)


# Each of the others is a cross-entropy less the entropy of `p`. The cross-entropy needs only a
# mean or two under `p`, so one function serves every `p` that has those.


def _from(*types_p: type, to: type) -> Callable[[_Divergence], _Divergence]:
    def register(cross_entropy: _Divergence) -> _Divergence:
        for type_p in types_p:
            register_kl(type_p, to)(lambda p, q: cross_entropy(p, q) - p.entropy())
        return cross_entropy

    return register


def _infinite_unless(cross_entropy: Tensor, is_covered: Tensor) -> Tensor:
    return andon.where(is_covered, cross_entropy, math.inf)


@_from(Exponential, Gumbel, Laplace, Uniform, to=Normal)
def _to_normal(p: Distribution, q: Normal) -> Tensor:
    squared_distance = p.variance + (p.mean - q.loc).square()
    return squared_distance / (2 * q.variance) + q.scale.log() + _LOG_ROOT_TAU


@_from(Exponential, Uniform, to=Exponential)
def _to_exponential(p: Distribution, q: Exponential) -> Tensor:
    cross_entropy = q.rate * p.mean - q.rate.log()
    return _infinite_unless(cross_entropy, p.low >= 0) if isinstance(p, Uniform) else cross_entropy


@_from(Uniform, to=Uniform)
def _to_uniform(p: Uniform, q: Uniform) -> Tensor:
    return _infinite_unless(q.entropy(), (q.low <= p.low) & (p.high <= q.high))


@_from(Exponential, Gumbel, Laplace, Normal, to=Uniform)
@_from(Gumbel, Laplace, Normal, to=Exponential)
def _to_a_smaller_support(p: Distribution, q: Distribution) -> Tensor:
    return p.mean.new_full(andon.broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)


@_from(Laplace, Normal, to=Laplace)
def _to_laplace(p: Laplace | Normal, q: Laplace) -> Tensor:
    gap = (p.loc - q.loc) / p.scale
    if isinstance(p, Laplace):
        distance = gap.abs() + (-gap.abs()).exp()
    else:
        distance = (
            gap * (gap * math.sqrt(0.5)).erf() + math.sqrt(2 / math.pi) * (-gap.square() / 2).exp()
        )
    return distance * p.scale / q.scale + (2 * q.scale).log()


@_from(Exponential, Gumbel, Normal, Uniform, to=Gumbel)
def _to_gumbel(p: Any, q: Gumbel) -> Tensor:
    # The logarithm of the mean of exp(-(x - p.mean) / q.scale).
    if isinstance(p, Normal):
        spread = (p.scale / q.scale).square() / 2
    elif isinstance(p, Exponential):
        spread = p.mean / q.scale - (p.mean / q.scale).log1p()
    elif isinstance(p, Gumbel):
        spread = (p.mean - p.loc) / q.scale + (1 + p.scale / q.scale).lgamma()
    else:
        half = (p.high - p.low) / (2 * q.scale)
        spread = half + (-(-2 * half).expm1() / (2 * half)).log()
    offset = (p.mean - q.loc) / q.scale
    return offset + (spread - offset).exp() + q.scale.log()
