"""Invertible functions, with the Jacobians that turn one density into another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import andon
from andon import Tensor
from andon.nn import functional as F

from . import constraints
from .distribution import Shape
from .utils import _sum_rightmost

__all__ = [
    "AffineTransform",
    "ComposeTransform",
    "ExpTransform",
    "IndependentTransform",
    "PowerTransform",
    "SigmoidTransform",
    "SoftplusTransform",
    "TanhTransform",
    "Transform",
    "identity_transform",
]

_LOG_4 = 1.3862943611198906


class Transform:
    """The base class. A subclass defines `_call`, `_inverse` and `log_abs_det_jacobian`.

    With `cache_size=1` it remembers its last input and output, so that `inv` of that very output is
    exact even where the function saturates.
    """

    bijective: Any = False
    domain: Any
    codomain: Any

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, got {cache_size}")
        self._cache_size = cache_size
        self._cached_x_y: tuple[Any, Any] = (None, None)
        super().__init__()

    def __call__(self, x: Tensor) -> Tensor:
        if x is self._cached_x_y[0]:
            return self._cached_x_y[1]
        y = self._call(x)
        if self._cache_size:
            self._cached_x_y = (x, y)
        return y

    def _inv_call(self, y: Tensor) -> Tensor:
        if y is self._cached_x_y[1]:
            return self._cached_x_y[0]
        x = self._inverse(y)
        if self._cache_size:
            self._cached_x_y = (x, y)
        return x

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """`log |det dy/dx|` for each event."""
        raise NotImplementedError

    @property
    def inv(self) -> Transform:
        return _InverseTransform(self)

    @property
    def sign(self) -> Any:
        """1 where the function rises, and -1 where it falls."""
        raise NotImplementedError(f"{type(self).__name__} is not known to be monotone")

    @property
    def event_dim(self) -> int:
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("the domain and the codomain differ in event_dim: ask one of them")
        return self.domain.event_dim

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The same function with this cache size."""
        if cache_size == self._cache_size:
            return self
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        Transform.__init__(twin, cache_size)
        return twin

    def forward_shape(self, shape: Shape) -> Shape:
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _InverseTransform(Transform):
    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._inv = transform
        self.bijective = transform.bijective

    domain: Any = property(lambda self: self._inv.codomain)
    codomain: Any = property(lambda self: self._inv.domain)

    @property
    def inv(self) -> Transform:
        return self._inv

    @property
    def sign(self) -> Any:
        return self._inv.sign

    def __call__(self, x: Tensor) -> Tensor:
        return self._inv._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inv.log_abs_det_jacobian(y, x)

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._inv.with_cache(cache_size).inv

    def forward_shape(self, shape: Shape) -> Shape:
        return self._inv.inverse_shape(shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self._inv.forward_shape(shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _InverseTransform) and self._inv == other._inv

    def __repr__(self) -> str:
        return f"_InverseTransform({self._inv})"


def _with_event_dim(constraint: Any, event_dim: int) -> Any:
    extra = event_dim - constraint.event_dim
    return constraints.independent(constraint, extra) if extra > 0 else constraint


class ComposeTransform(Transform):
    """Applies `parts` from first to last."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache(cache_size) if cache_size else part for part in parts]
        self.bijective = all(part.bijective for part in parts)

    def _event_dims(self) -> list[int]:
        """Before each part, and after the last: the fewest that give every part what it needs."""
        dims = [0]
        for part in self.parts:
            lack = max(part.domain.event_dim - dims[-1], 0)
            dims = [dim + lack for dim in dims]
            dims.append(dims[-1] + part.codomain.event_dim - part.domain.event_dim)
        return dims

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> Any:
        first = self.parts[0].domain if self.parts else constraints.real
        return _with_event_dim(first, self._event_dims()[0])

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> Any:
        last = self.parts[-1].codomain if self.parts else constraints.real
        return _with_event_dim(last, self._event_dims()[-1])

    @property
    def inv(self) -> Transform:
        return ComposeTransform([part.inv for part in reversed(self.parts)])

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self.parts)

    def __call__(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        total = None
        for i, (part, dims) in enumerate(zip(self.parts, self._event_dims(), strict=False)):
            after = y if i == len(self.parts) - 1 else part(x)
            term = _sum_rightmost(part.log_abs_det_jacobian(x, after), dims - part.domain.event_dim)
            total, x = term if total is None else total + term, after
        return andon.zeros_like(x) if total is None else total

    def with_cache(self, cache_size: int = 1) -> Transform:
        return ComposeTransform([part.with_cache(cache_size) for part in self.parts], cache_size)

    def forward_shape(self, shape: Shape) -> Shape:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        return self.inv.forward_shape(shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ComposeTransform) and self.parts == other.parts

    def __repr__(self) -> str:
        return f"ComposeTransform({self.parts})"


identity_transform = ComposeTransform([])


class IndependentTransform(Transform):
    """Takes the last `reinterpreted_batch_ndims` dims as one event, and sums the Jacobian over them."""

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.base_transform = base_transform
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.bijective = base_transform.bijective
        self.domain = constraints.independent(base_transform.domain, reinterpreted_batch_ndims)
        self.codomain = constraints.independent(base_transform.codomain, reinterpreted_batch_ndims)

    @property
    def sign(self) -> Any:
        return self.base_transform.sign

    def _call(self, x: Tensor) -> Tensor:
        return self.base_transform(self._with_events(x, self.domain))

    def _inverse(self, y: Tensor) -> Tensor:
        return self.base_transform.inv(self._with_events(y, self.codomain))

    @staticmethod
    def _with_events(value: Tensor, constraint: Any) -> Tensor:
        if value.dim() < constraint.event_dim:
            raise ValueError(
                f"an event needs {constraint.event_dim} dims, got shape {tuple(value.shape)}"
            )
        return value

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(
            self.base_transform.log_abs_det_jacobian(x, y), self.reinterpreted_batch_ndims
        )

    def forward_shape(self, shape: Shape) -> Shape:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self.base_transform.inverse_shape(shape)


class _Elementwise(Transform):
    """A monotone function of each element, which its class and `_parameters` determine."""

    bijective = True
    domain: Any = constraints.real
    sign: Any = 1
    _parameters: tuple[str, ...] = ()

    def forward_shape(self, shape: Shape) -> Shape:
        shapes = [getattr(getattr(self, name), "shape", ()) for name in self._parameters]
        return andon.broadcast_shapes(shape, *shapes)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self.forward_shape(shape)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            andon.as_tensor(getattr(self, name) == getattr(other, name)).all()
            for name in self._parameters
        )


class ExpTransform(_Elementwise):
    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


def _inside_unit_interval(y: Tensor) -> Tensor:
    limits = andon.finfo(y.dtype)
    return y.clamp(limits.tiny, 1 - limits.eps)


def _log_sigmoid_slope(x: Tensor) -> Tensor:
    return F.logsigmoid(x) + F.logsigmoid(-x)


class SigmoidTransform(_Elementwise):
    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return _inside_unit_interval(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return _inside_unit_interval(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _log_sigmoid_slope(x)


class TanhTransform(_Elementwise):
    """It saturates, so give it `cache_size=1` to score its own samples."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _log_sigmoid_slope(2 * x) + _LOG_4


class SoftplusTransform(_Elementwise):
    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return F.softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x)


class PowerTransform(_Elementwise):
    domain = codomain = constraints.positive
    _parameters = ("exponent",)

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.exponent = exponent if isinstance(exponent, Tensor) else andon.tensor(float(exponent))

    sign: Any = property(lambda self: self.exponent.sign())

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** self.exponent.reciprocal()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.exponent * y / x).abs().log()


class AffineTransform(_Elementwise):
    """`loc + scale * x`. An event spans the last `event_dim` dims."""

    _parameters = ("loc", "scale")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc = loc
        self.scale = scale
        self.domain = self.codomain = _with_event_dim(constraints.real, event_dim)

    sign: Any = property(lambda self: (self.scale > 0) * 1 - (self.scale < 0) * 1)

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        scale = self.scale if isinstance(self.scale, Tensor) else x.new_tensor(self.scale)
        return _sum_rightmost(scale.abs().log().expand(self.forward_shape(x.shape)), self.event_dim)
