"""Transforms from unconstrained values into a constraint's set."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import constraints
from .constraints import Constraint
from .transforms import (
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    IndependentTransform,
    SigmoidTransform,
    Transform,
    identity_transform,
)

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]

_Factory = Callable[[Any], Transform]


class ConstraintRegistry:
    """Called with a constraint, it gives the transform that is registered for its class."""

    def __init__(self) -> None:
        self._registry: dict[type, _Factory] = {}

    def register(self, constraint: Constraint | type, factory: _Factory | None = None) -> Any:
        """Without `factory`, this is a decorator."""
        kind = type(constraint) if isinstance(constraint, Constraint) else constraint
        if not (isinstance(kind, type) and issubclass(kind, Constraint)):
            raise TypeError(f"expected a Constraint or a subclass of it, got {constraint!r}")
        if factory is None:
            return lambda factory: self.register(kind, factory)
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"no transform is registered for {constraint}")
        return self._registry[type(constraint)](constraint)


def _with_defaults() -> ConstraintRegistry:
    registry = ConstraintRegistry()

    def beyond(bound: Any, direction: int) -> Transform:
        return ComposeTransform([ExpTransform(), AffineTransform(bound, direction)])

    def between(c: Any) -> Transform:
        return ComposeTransform(
            [SigmoidTransform(), AffineTransform(c.lower_bound, c.upper_bound - c.lower_bound)]
        )

    registry.register(constraints.real, lambda c: identity_transform)
    registry.register(constraints.greater_than, lambda c: beyond(c.lower_bound, 1))
    registry.register(constraints.greater_than_eq, lambda c: beyond(c.lower_bound, 1))
    registry.register(constraints.less_than, lambda c: beyond(c.upper_bound, -1))
    registry.register(constraints.interval, between)
    registry.register(constraints.half_open_interval, between)
    registry.register(
        constraints.independent,
        lambda c: IndependentTransform(registry(c.base_constraint), c.reinterpreted_batch_ndims),
    )
    return registry


#: Its transforms must be bijective; those of `transform_to` need not be.
biject_to = _with_defaults()
transform_to = _with_defaults()
