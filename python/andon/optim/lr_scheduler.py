"""Learning-rate schedulers.

A scheduler's attributes are its `state_dict`, so they have PyTorch's names. The formulas are C++,
whose `cos` and `pow` give the same bits on every machine.
"""

from __future__ import annotations

import math
import warnings
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any, SupportsFloat

from andon import _C, Tensor

from .optimizer import Optimizer, StateDict

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

EPOCH_DEPRECATION_WARNING = (
    "The epoch parameter in `scheduler.step()` is deprecated: call it without one. With an epoch, "
    "the rate comes from the closed form, which overrides other schedulers."
)

_Group = dict[str, Any]
_Factor = Callable[[int], float]
_PerGroup = float | Sequence[float]
#: A `Position` of schedule_formulas.h: one of these forms, the epoch, the rate and the base rate.
_Position = tuple[int, float, float, float]
_INITIAL, _CHAINED, _CLOSED = range(3)


def _copy(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) else value


def _values(optimizer: Optimizer, key: str) -> list[Any]:
    return [_copy(group[key]) for group in optimizer.param_groups]


def _set_rate(group: _Group, rate: Any) -> None:
    if isinstance(group["lr"], Tensor):
        group["lr"].fill_(float(rate))
    else:
        group["lr"] = rate


def _checked(optimizer: Optimizer) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"a scheduler needs an Optimizer, got {type(optimizer).__name__}")
    return optimizer


def _per_group(name: str, optimizer: Optimizer, value: Any) -> list[Any]:
    count = len(_checked(optimizer).param_groups)
    values = value if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise ValueError(f"{name} needs a value for each of {count} groups, got {len(values)}")
    return [_copy(each) for each in values]


def _check_choice(name: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, got {value!r}")


def _check_count(name: str, value: Any) -> None:
    if not isinstance(value, int) or value < 1:
        raise ValueError(f"{name} must be a positive integer, got {value!r}")


def _whole(number: float) -> Any:
    return int(number) if number.is_integer() else number


def _state_of(function: Any) -> dict[str, Any] | None:
    """Of a callable object. Plain functions are not saved."""
    if isinstance(function, FunctionType) or not hasattr(function, "__dict__"):
        return None
    return dict(vars(function))


def _restore(function: Any, state: dict[str, Any] | None) -> None:
    if state is not None:
        vars(function).update(state)


def _without(state: StateDict, key: str) -> StateDict:
    return {name: value for name, value in state.items() if name != key}


class LRScheduler:
    """The base class. A subclass defines `get_lr`; building it sets the rates of the first epoch.

    To resume, build the optimizer and the scheduler, then load the state of both.
    """

    _get_lr_called_within_step = False
    _is_initial = False
    _last_lr: list[Any]

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = _checked(optimizer)
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", _copy(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"resuming at last_epoch={last_epoch} needs 'initial_lr' in param_groups[{number}]: "
                    "load the optimizer's state first"
                )
        self.base_lrs = _values(optimizer, "initial_lr")
        self.last_epoch = last_epoch
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count = 0
        self._is_initial = True
        try:
            self.step()
        finally:
            self._is_initial = False

    def state_dict(self) -> StateDict:
        """Every attribute but the optimizer."""
        return _without(vars(self), "optimizer")

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Restores the attributes. The rates themselves are in the optimizer's state."""
        vars(self).update(state_dict)

    def get_last_lr(self) -> list[Any]:
        """The rates that the last step set, one for each parameter group."""
        return self._last_lr

    def get_lr(self) -> list[Any]:
        """The rates for `last_epoch`. It is for `step` to call; others want `get_last_lr`."""
        raise NotImplementedError

    def step(self, epoch: int | None = None) -> None:
        """Moves on by one epoch. Call it after the optimizer's step."""
        if self._step_count == 1 and not getattr(self.optimizer, "_opt_called", True):
            warnings.warn(
                "Detected call of `lr_scheduler.step()` before `optimizer.step()`, which skips the "
                "first rate of the schedule. Call them in the opposite order.",
                stacklevel=2,
            )
        self._step_count += 1
        if epoch is not None:
            warnings.warn(EPOCH_DEPRECATION_WARNING, stacklevel=2)
        self._update_lr(epoch)

    def _update_lr(self, epoch: int | None = None) -> None:
        if epoch is None:
            self.last_epoch += 1
            self._apply(self.get_lr)
        else:
            self.last_epoch = epoch
            self._apply(getattr(self, "_get_closed_form_lr", self.get_lr))

    def _apply(self, compute: Callable[[], list[Any]]) -> None:
        self._get_lr_called_within_step = True
        try:
            rates = list(compute())
        finally:
            self._get_lr_called_within_step = False
        groups = self.optimizer.param_groups
        if len(rates) != len(groups):
            raise ValueError(
                f"{type(self).__name__} has {len(rates)} rates for {len(groups)} parameter groups"
            )
        for group, rate in zip(groups, rates, strict=True):
            _set_rate(group, rate)
        self._last_lr = _values(self.optimizer, "lr")


class _LRScheduler(LRScheduler):
    """The base class's name before PyTorch 2.0."""


def _warn_get_lr_called_within_step(scheduler: LRScheduler) -> None:
    if not scheduler._get_lr_called_within_step:
        warnings.warn(
            "`get_lr()` computes a new rate. For the current one, please use `get_last_lr()`.",
            stacklevel=3,
        )


class _FactorLR(LRScheduler):
    """A schedule that the user gives as a function of the epoch."""

    def __init__(
        self, optimizer: Optimizer, lr_lambda: _Factor | Sequence[_Factor], last_epoch: int = -1
    ) -> None:
        self.lr_lambdas: list[_Factor] = _per_group("lr_lambda", optimizer, lr_lambda)
        for function in self.lr_lambdas:
            if not callable(function):
                raise TypeError(f"lr_lambda must be callable, got {type(function).__name__}")
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: list[Any]) -> list[Any]:
        return [rate * f(self.last_epoch) for rate, f in zip(rates, self.lr_lambdas, strict=True)]

    def state_dict(self) -> StateDict:
        """Holds the attributes of a callable object, and None for a plain function."""
        return super().state_dict() | {"lr_lambdas": [_state_of(f) for f in self.lr_lambdas]}

    def load_state_dict(self, state_dict: StateDict) -> None:
        for function, state in list(zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True)):
            _restore(function, state)
        super().load_state_dict(_without(state_dict, "lr_lambdas"))


class LambdaLR(_FactorLR):
    """The initial rate times `lr_lambda(epoch)`."""

    def get_lr(self) -> list[Any]:
        _warn_get_lr_called_within_step(self)
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_FactorLR):
    """The previous rate times `lr_lambda(epoch)`."""

    def get_lr(self) -> list[Any]:
        _warn_get_lr_called_within_step(self)
        rates = _values(self.optimizer, "lr")
        return rates if self._is_initial else self._scaled(rates)


class _FormulaLR(LRScheduler):
    """A schedule with a closed form, which steps from the current rate so that several combine."""

    def _rate(self, at: _Position) -> float:
        raise NotImplementedError

    def _rates(self, form: int) -> list[Any]:
        rates = [float(group["lr"]) for group in self.optimizer.param_groups]
        # A group that was added later has no base rate but its own.
        bases = [*self.base_lrs, *rates[len(self.base_lrs) :]]
        return [self._rate((form, self.last_epoch, rate, bases[i])) for i, rate in enumerate(rates)]

    def get_lr(self) -> list[Any]:
        _warn_get_lr_called_within_step(self)
        return self._rates(_INITIAL if self._is_initial else _CHAINED)

    def _get_closed_form_lr(self) -> list[Any]:
        return self._rates(_CLOSED)


class StepLR(_FormulaLR):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size = step_size
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _rate(self, at: _Position) -> float:
        return _C._lr_step(at, self.step_size, self.gamma)


class MultiStepLR(_FormulaLR):
    """Multiplies the rate by `gamma` at each of `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones = Counter(milestones)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _rate(self, at: _Position) -> float:
        return _C._lr_multi_step(at, self.milestones, self.gamma)


class ConstantLR(_FormulaLR):
    """Scales the rate by `factor` for the first `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1.0 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.factor = factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _rate(self, at: _Position) -> float:
        return _C._lr_constant(at, self.factor, self.total_iters)


class LinearLR(_FormulaLR):
    """Scales the rate by a factor that goes from `start_factor` to `end_factor` in a line."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1.0 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.start_factor = start_factor
        self.end_factor = end_factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _rate(self, at: _Position) -> float:
        return _C._lr_linear(at, self.start_factor, self.end_factor, self.total_iters)


class ExponentialLR(_FormulaLR):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _rate(self, at: _Position) -> float:
        return _C._lr_exponential(at, self.gamma)


class PolynomialLR(_FormulaLR):
    """Scales the rate by the share of `total_iters` that is left, raised to `power`."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters = total_iters
        self.power = power
        super().__init__(optimizer, last_epoch)

    def _rate(self, at: _Position) -> float:
        return _C._lr_polynomial(at, self.total_iters, self.power)


class CosineAnnealingLR(_FormulaLR):
    """Follows a cosine down to `eta_min`, which it reaches after `T_max` epochs."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max = T_max
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def _rate(self, at: _Position) -> float:
        return _C._lr_cosine(at, self.T_max, self.eta_min)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Follows a cosine down to `eta_min` over `T_0` epochs, then again for `T_mult` times as long."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        _check_count("T_0", T_0)
        _check_count("T_mult", T_mult)
        if not isinstance(eta_min, float | int):
            raise ValueError(f"eta_min must be a number, got {eta_min!r}")
        self.T_0 = self.T_i = T_0
        self.T_mult = T_mult
        self.eta_min = eta_min
        self.T_cur = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        _warn_get_lr_called_within_step(self)
        return [
            _C._lr_cosine((_CLOSED, self.T_cur, base, base), self.T_i, self.eta_min)
            for base in self.base_lrs
        ]

    def step(self, epoch: float | None = None) -> None:
        """Moves on by one epoch, or to `epoch`, which may be a fraction."""
        if epoch is None and self.last_epoch >= 0:
            period = _C._lr_next_in_period((self.T_cur, self.T_i), self.T_mult)
            self.last_epoch += 1
        else:
            period = _C._lr_period_at(epoch or 0, self.T_0, self.T_mult)
            self.last_epoch = math.floor(epoch or 0)
        self.T_cur, self.T_i = map(_whole, period)
        self._apply(self.get_lr)


class _MomentumLR(LRScheduler):
    """A schedule that may move the momentum, or Adam's first beta, against the rate."""

    def _start_momentum(
        self, base: _PerGroup, peak: _PerGroup, last_epoch: int
    ) -> tuple[list[float], list[float]]:
        optimizer = self.optimizer
        self.use_beta1 = "betas" in optimizer.defaults
        if not self.use_beta1 and "momentum" not in optimizer.defaults:
            raise ValueError(
                f"cycle_momentum needs an optimizer with momentum or betas, got {type(optimizer).__name__}"
            )
        bases = _per_group("base_momentum", optimizer, base)
        peaks = _per_group("max_momentum", optimizer, peak)
        if last_epoch == -1:
            for group, low, high in zip(optimizer.param_groups, bases, peaks, strict=True):
                self._set_momentum(group, high)
                group.update(max_momentum=high, base_momentum=low)
        return bases, peaks

    def _set_momentum(self, group: _Group, momentum: float) -> None:
        if self.use_beta1:
            group["betas"] = (momentum, *group["betas"][1:])
        else:
            group["momentum"] = momentum


class CyclicLR(_MomentumLR):
    """Moves the rate from `base_lr` to `max_lr` and back, again and again. Step it every batch.

    The amplitude stays ("triangular"), halves each cycle ("triangular2") or shrinks by `gamma` each
    step ("exp_range"). Or it is `scale_fn` of the cycle's number or, if `scale_mode` is not
    "cycle", of the step's.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: _PerGroup,
        max_lr: _PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.8,
        max_momentum: _PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        self.optimizer = optimizer
        base_lrs = _per_group("base_lr", optimizer, base_lr)
        self.max_lrs = _per_group("max_lr", optimizer, max_lr)
        steps_down = step_size_up if step_size_down is None else step_size_down
        self.total_size, self.step_ratio = _C._lr_cycle_shape(step_size_up, steps_down)
        if scale_fn is None:
            _check_choice("mode", mode, "triangular", "triangular2", "exp_range")
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        self.mode = mode
        self.gamma = gamma
        self._scale_fn_custom = scale_fn
        self.scale_mode = scale_mode
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self.base_momentums, self.max_momentums = self._start_momentum(
                base_momentum, max_momentum, last_epoch
            )
        if last_epoch == -1:
            for group, rate in zip(optimizer.param_groups, base_lrs, strict=True):
                _set_rate(group, rate)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        return _C._lr_cycle_amplitude(self.mode, self.gamma, x)

    def get_lr(self) -> list[Any]:
        _warn_get_lr_called_within_step(self)
        cycle, height = _C._lr_cycle_at(self.last_epoch, self.total_size, self.step_ratio)
        amplitude = self.scale_fn(cycle if self.scale_mode == "cycle" else self.last_epoch)

        def between(rests: list[float], peaks: list[float]) -> list[float]:
            return [
                _C._lr_cycle_value(rest, peak, height, amplitude)
                for rest, peak in zip(rests, peaks, strict=True)
            ]

        if self.cycle_momentum:
            momenta = between(self.max_momentums, self.base_momentums)
            for group, momentum in zip(self.optimizer.param_groups, momenta, strict=True):
                self._set_momentum(group, momentum)
        return between(self.base_lrs, self.max_lrs)

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"_scale_fn_custom": _state_of(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: StateDict) -> None:
        _restore(self._scale_fn_custom, state_dict["_scale_fn_custom"])
        super().load_state_dict(_without(state_dict, "_scale_fn_custom"))


# Each phase of a single cycle goes between two rates and two momenta of a parameter group.
_PHASE_KEYS = ("end_step", "start_lr", "end_lr", "start_momentum", "end_momentum")
_RISE = ("initial_lr", "max_lr", "max_momentum", "base_momentum")
_TWO_PHASES = [_RISE, ("max_lr", "min_lr", "base_momentum", "max_momentum")]
_THREE_PHASES = [
    _RISE,
    ("max_lr", "initial_lr", "base_momentum", "max_momentum"),
    ("initial_lr", "min_lr", "max_momentum", "max_momentum"),
]


class OneCycleLR(_MomentumLR):
    """Rises from `max_lr / div_factor` to `max_lr`, then falls far below. Step it every batch."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: _PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.85,
        max_momentum: _PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self.optimizer = optimizer
        peaks = _per_group("max_lr", optimizer, max_lr)
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("OneCycleLR needs total_steps, or both epochs and steps_per_epoch")
            _check_count("epochs", epochs)
            _check_count("steps_per_epoch", steps_per_epoch)
            total_steps = epochs * steps_per_epoch
        _check_count("total_steps", total_steps)
        _check_choice("anneal_strategy", anneal_strategy, "cos", "linear")
        self.total_steps = total_steps
        ends = _C._lr_one_cycle_ends(total_steps, pct_start, bool(three_phase))
        self._schedule_phases: list[dict[str, Any]] = [
            dict(zip(_PHASE_KEYS, (end, *phase), strict=True))
            for end, phase in zip(ends, _THREE_PHASES if three_phase else _TWO_PHASES, strict=True)
        ]
        self._anneal_func_type = anneal_strategy
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self._start_momentum(base_momentum, max_momentum, last_epoch)
        if last_epoch == -1:
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                first, last = _C._lr_one_cycle_rates(peak, div_factor, final_div_factor)
                group.update(initial_lr=first, max_lr=peak, min_lr=last)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        _warn_get_lr_called_within_step(self)
        ends = [phase["end_step"] for phase in self._schedule_phases]
        number, fraction = _C._lr_one_cycle_at(self.last_epoch, self.total_steps, ends)
        phase = self._schedule_phases[number]

        def annealed(group: _Group, name: str) -> float:
            start, end = group[phase[f"start_{name}"]], group[phase[f"end_{name}"]]
            return _C._lr_anneal(start, end, fraction, self._anneal_func_type == "cos")

        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                self._set_momentum(group, annealed(group, "momentum"))
        return [annealed(group, "lr") for group in self.optimizer.param_groups]


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has not improved for over `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: _PerGroup = 0,
        eps: float = 1e-8,
    ) -> None:
        if not factor < 1:
            raise ValueError(f"ReduceLROnPlateau: factor must be below 1, got {factor}")
        _check_choice("mode", mode, "min", "max")
        _check_choice("threshold_mode", threshold_mode, "rel", "abs")
        self.optimizer = optimizer
        self.min_lrs = _per_group("min_lr", optimizer, min_lr)
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr
        self.mode = mode
        self.mode_worse = math.inf if mode == "min" else -math.inf
        self.factor = factor
        self.patience = patience
        self.threshold = threshold
        self.threshold_mode = threshold_mode
        self.cooldown = cooldown
        self.eps = eps
        self.last_epoch = 0
        self._last_lr = _values(optimizer, "lr")
        self._reset()

    def _reset(self) -> None:
        self.best = self.mode_worse
        self.cooldown_counter = self.num_bad_epochs = 0

    @property
    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Counts an epoch that ended with the value `metrics`."""
        metric = float(metrics.detach() if isinstance(metrics, Tensor) else metrics)
        if epoch is not None:
            warnings.warn(EPOCH_DEPRECATION_WARNING, stacklevel=2)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if improved := bool(self._is_better(metric, self.best)):
            self.best = metric
        bad_epochs, cooldown_left, is_due = _C._lr_count_epoch(
            improved, self.num_bad_epochs, self.cooldown_counter, self.patience, self.cooldown
        )
        if is_due:
            self._reduce_lr(self.last_epoch)
        self.num_bad_epochs, self.cooldown_counter = _whole(bad_epochs), _whole(cooldown_left)
        self._last_lr = _values(self.optimizer, "lr")

    def _is_better(self, a: float, best: float) -> bool:
        return _C._lr_has_improved(
            a, best, self.mode == "max", self.threshold_mode == "rel", self.threshold
        )

    def _reduce_lr(self, epoch: int) -> None:
        groups = self.optimizer.param_groups
        if len(groups) != len(self.min_lrs):
            if self.default_min_lr is None:
                raise RuntimeError(
                    f"ReduceLROnPlateau: the optimizer now has {len(groups)} parameter groups, "
                    f"but min_lrs has {len(self.min_lrs)} values"
                )
            self.min_lrs = [self.default_min_lr] * len(groups)
        for group, lowest in zip(groups, self.min_lrs, strict=True):
            _set_rate(group, _C._lr_reduced_rate(group["lr"], self.factor, lowest, self.eps))


class _CombinedLR(LRScheduler):
    """A schedule that is made of others."""

    def __init__(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        name = type(self).__name__
        if not schedulers:
            raise ValueError(f"{name} needs at least one scheduler")
        for number, scheduler in enumerate(schedulers):
            if not hasattr(scheduler, "optimizer"):
                raise TypeError(f"{name}: schedulers[{number}] is no scheduler, got {scheduler!r}")
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(f"{name} cannot step ReduceLROnPlateau, which needs a metric")
            self.optimizer = optimizer = optimizer or scheduler.optimizer
            if scheduler.optimizer != optimizer:
                raise ValueError(f"{name}: schedulers[{number}] belongs to another optimizer")
        self._schedulers = schedulers

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: StateDict) -> None:
        states = state_dict["_schedulers"]
        if len(states) != len(self._schedulers):
            raise ValueError(
                f"{type(self).__name__} has {len(self._schedulers)} schedulers, but {len(states)} were loaded"
            )
        for scheduler, state in zip(self._schedulers, states, strict=True):
            scheduler.load_state_dict(state)
        super().load_state_dict(_without(state_dict, "_schedulers"))


class ChainedScheduler(_CombinedLR):
    """Steps all of `schedulers`, so that their effects multiply."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(optimizer, schedulers)
        self._last_lr = _values(self.optimizer, "lr")

    def step(self) -> None:  # type: ignore[override]
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = _values(self.optimizer, "lr")


def _rewind(scheduler: LRScheduler) -> None:
    """Takes back the step that building `scheduler` made."""
    if isinstance(scheduler, _CombinedLR):
        for part in scheduler._schedulers:
            _rewind(part)
    else:
        scheduler.last_epoch -= 1


class SequentialLR(_CombinedLR):
    """Steps one of `schedulers` at a time. At each of `milestones` the next starts its epoch 0."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer, schedulers)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"SequentialLR: {len(schedulers)} schedulers need {len(schedulers) - 1} milestones, got {len(milestones)}"
            )
        self._milestones = milestones
        self.last_epoch = last_epoch + 1
        for group in optimizer.param_groups:
            _set_rate(group, group["initial_lr"])
        _rewind(self)
        first = schedulers[bisect_right(milestones, 0)]
        first._initial_step()
        self._last_lr = first.get_last_lr()

    def step(self) -> None:  # type: ignore[override]
        self.last_epoch += 1
        current = self._schedulers[bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in self._milestones:
            current._update_lr(0)
        else:
            current.step()
        self._last_lr = current.get_last_lr()
