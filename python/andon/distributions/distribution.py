"""What all distributions share: shapes, validation and expanding."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, Self

import andon
from andon import Size, Tensor

from . import constraints
from .utils import lazy_property

__all__ = ["Distribution"]

Shape = Sequence[int]


class Distribution:
    """The base class. An instance is a batch of `batch_shape` independent distributions.

    A sample has the shape `sample_shape + batch_shape + event_shape`. Parameters and the values
    given to `log_prob` are checked, unless `validate_args` is false.
    """

    has_rsample = False
    has_enumerate_support = False
    _validate_args = __debug__

    def __init__(
        self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape = Size(batch_shape)
        self._event_shape = Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, constraint in (self._defined("arg_constraints") or {}).items():
                is_lazy = isinstance(getattr(type(self), name, None), lazy_property)
                if not constraints.is_dependent(constraint) and (name in vars(self) or not is_lazy):
                    self._check(f"parameter {name}", getattr(self, name), constraint)
        super().__init__()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Sets whether distributions check their arguments when they are not told."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args takes a bool, got {value!r}")
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        return self._event_shape

    @property
    def arg_constraints(self) -> dict[str, Any]:
        """The constraint on each parameter, by name."""
        raise self._lacks("arg_constraints")

    @property
    def support(self) -> Any:
        """The constraint that samples meet."""
        raise self._lacks("support")

    @property
    def mean(self) -> Tensor:
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws samples that carry no gradient."""
        with andon.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws samples that are differentiable functions of the parameters."""
        raise self._lacks("rsample")

    def sample_n(self, n: int) -> Tensor:
        warnings.warn(
            "`sample_n(n)` is deprecated: use `sample((n,))`", FutureWarning, stacklevel=2
        )
        return self.sample((n,))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the mass, at `value`."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a sample of at most `value`."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise self._lacks("icdf")

    def entropy(self) -> Tensor:
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible value, along dim 0. Without `expand` the batch dims have size 1."""
        raise self._lacks("enumerate_support")

    def expand(self, batch_shape: Shape, _instance: Any = None) -> Self:
        """The same distribution over a larger batch. It shares the parameters' memory."""
        raise self._lacks("expand")

    def __repr__(self) -> str:
        given = {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}
        shown = [f"{name}: {x if x.numel() == 1 else x.shape}" for name, x in given.items()]
        return f"{type(self).__name__}({', '.join(shown)})"

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define `{name}`")

    def _defined(self, name: str) -> Any:
        try:
            return getattr(self, name)
        except NotImplementedError:
            warnings.warn(f"{self._lacks(name)}: do, or pass validate_args=False", stacklevel=3)
            return None

    def _check(self, what: str, value: Any, constraint: constraints.Constraint) -> None:
        if not andon.as_tensor(constraint.check(value)).all():
            raise ValueError(
                f"Expected {what} of {type(self).__name__} to satisfy the constraint {constraint}, "
                f"but found invalid values:\n{value}"
            )

    def _validate_sample(self, value: Tensor) -> None:
        name = type(self).__name__
        if not isinstance(value, Tensor):
            raise ValueError(f"{name}: the value must be a tensor, got {type(value).__name__}")
        shape, batch, event = tuple(value.shape), tuple(self._batch_shape), tuple(self._event_shape)
        cut = len(shape) - len(event)
        sizes = zip(reversed(shape[:cut]), reversed(batch), strict=False)
        if shape[cut:] != event or any(a != b and 1 not in (a, b) for a, b in sizes):
            raise ValueError(
                f"{name}: the value must end in the event shape {event} and broadcast with the "
                f"batch shape {batch}, got shape {shape}"
            )
        if (support := self._defined("support")) is not None:
            self._check("value argument", value, support)

    def _checked(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value

    def _extended_shape(self, sample_shape: Shape = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _get_checked_instance(self, cls: Any, _instance: Any = None) -> Any:
        if _instance is not None:
            return _instance
        if type(self).__init__ is not cls.__init__:
            raise NotImplementedError(
                f"{type(self).__name__} has its own __init__, so it needs its own expand"
            )
        return self.__new__(type(self))

    def _expanded(self, cls: Any, batch_shape: Shape, instance: Any, **attributes: Any) -> Self:
        """For `cls.expand`: an instance with this batch shape and these attributes."""
        new = self._get_checked_instance(cls, instance)
        vars(new).update(attributes)
        Distribution.__init__(new, batch_shape, self._event_shape, validate_args=False)
        new._validate_args = self._validate_args
        return new

    def _parameters_at(self, shape: Shape, *names: str) -> dict[str, Tensor]:
        """Those of the named attributes that have been computed, expanded to `shape`."""
        return {name: vars(self)[name].expand(shape) for name in names if name in vars(self)}

    def _enumerated(self, values: Tensor, expand: bool) -> Tensor:
        """Puts the batch dims behind dim 0 of `values`."""
        count, batch, event = len(values), self._batch_shape, self._event_shape
        values = values.view((count, *[1] * len(batch), *event))
        return values.expand((count, *batch, *event)) if expand else values
