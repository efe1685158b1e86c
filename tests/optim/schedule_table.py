"""The scheduler cases that the parity, resume and same-bits tests share."""


class Decay:
    """A callable object, whose attributes are saved."""

    def __init__(self):
        self.calls = 0

    def __call__(self, x):
        self.calls += 1
        return 1 / (1 + x + self.calls / 8)


def warm_then(s, o, *later):
    return s.SequentialLR(o, [s.LinearLR(o, 0.1, total_iters=3), *later], [3, 9][: len(later)])


#: Each takes the module `lr_scheduler` and an optimizer with two groups.
SCHEDULES = {
    "LambdaLR": lambda s, o: s.LambdaLR(o, lambda epoch: 1 / (1 + epoch)),
    "LambdaLR-objects": lambda s, o: s.LambdaLR(o, [Decay(), lambda epoch: epoch]),
    "MultiplicativeLR": lambda s, o: s.MultiplicativeLR(o, lambda epoch: 1 - 1 / (3 + epoch)),
    "StepLR": lambda s, o: s.StepLR(o, 3, 0.7),
    "MultiStepLR": lambda s, o: s.MultiStepLR(o, [9, 0, 2, 2, 11], 0.7),
    "ConstantLR": lambda s, o: s.ConstantLR(o, 0.3, 9),
    "LinearLR": lambda s, o: s.LinearLR(o, 0.9, 0.2, 11),
    "ExponentialLR": lambda s, o: s.ExponentialLR(o, 0.9),
    "PolynomialLR": lambda s, o: s.PolynomialLR(o, 13, 1.7),
    "CosineAnnealingLR": lambda s, o: s.CosineAnnealingLR(o, 5, 0.001),
    "CosineAnnealingWarmRestarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 2, 2, 0.001),
    "CosineAnnealingWarmRestarts-even": lambda s, o: s.CosineAnnealingWarmRestarts(o, 5),
    "CyclicLR": lambda s, o: s.CyclicLR(o, 0.01, 0.1, 2, 3, "exp_range", 0.9),
    "CyclicLR-halving": lambda s, o: s.CyclicLR(o, [0.01, 0.02], [0.1, 0.3], 3, mode="triangular2"),
    "CyclicLR-plain": lambda s, o: s.CyclicLR(o, 0.01, 0.1, 3, 0, cycle_momentum=False),
    "CyclicLR-function": lambda s, o: s.CyclicLR(
        o, 0.01, 0.1, 3, scale_fn=lambda x: 1 / (1 + x), scale_mode="iterations"
    ),
    "OneCycleLR": lambda s, o: s.OneCycleLR(o, 0.1, 20),
    "OneCycleLR-three": lambda s, o: s.OneCycleLR(
        o, 0.1, epochs=3, steps_per_epoch=6, anneal_strategy="linear", three_phase=True
    ),
    "OneCycleLR-groups": lambda s, o: s.OneCycleLR(
        o, [0.1, 0.2], 17, pct_start=0.5, cycle_momentum=False, div_factor=3, final_div_factor=7
    ),
    "ReduceLROnPlateau": lambda s, o: s.ReduceLROnPlateau(o, factor=0.5, patience=1, cooldown=1),
    "ReduceLROnPlateau-max": lambda s, o: s.ReduceLROnPlateau(
        o, "max", 0.5, 0, 1.5, "abs", min_lr=[0.02, 0], eps=0.01
    ),
    "SequentialLR": lambda s, o: warm_then(s, o, s.CosineAnnealingLR(o, 12)),
    "SequentialLR-cycles": lambda s, o: warm_then(
        s, o, s.CosineAnnealingWarmRestarts(o, 4), s.PolynomialLR(o, 9, 2)
    ),
    "SequentialLR-nested": lambda s, o: s.SequentialLR(
        o, [warm_then(s, o, s.StepLR(o, 2)), s.ExponentialLR(o, 0.5)], [10]
    ),
    "ChainedScheduler": lambda s, o: s.ChainedScheduler(
        [s.ConstantLR(o, 0.3, 9), s.ExponentialLR(o, 0.9), s.CosineAnnealingLR(o, 7)]
    ),
}
METRICS = [5, 4, 4, 4.5, 4, 3, 3, 3, 3, 6, 2, 2, 7, 8, 2, 2, 1]


def build(lib, make, optimizer="SGD"):
    params = [lib.ones(1, requires_grad=True) for _ in range(2)]
    groups = [{"params": params[:1]}, {"params": params[1:], "lr": 0.5}]
    return make(lib.optim.lr_scheduler, getattr(lib.optim, optimizer)(groups, lr=0.05))


def settings(scheduler):
    """The rate and the momentum of each group."""
    groups = scheduler.optimizer.param_groups
    return [x for g in groups for x in (g["lr"], g["betas"][0] if "betas" in g else g["momentum"])]


def run(scheduler, epochs):
    history = []
    for epoch in epochs:
        history += settings(scheduler)
        scheduler.optimizer.step()
        scheduler.step(*[METRICS[epoch]] * ("Plateau" in type(scheduler).__name__))
    return history
