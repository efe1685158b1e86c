"""The step ops, through the optimizers that call them. tests/optim has the options and the state."""

from harness import FLOATS, POSITIVE, Args, Op, T


def steps_of(name, **options):
    def call(lib, start, grad):
        param = start.detach().clone()
        optimizer = getattr(lib.optim, name)([param], lr=0.1, weight_decay=0.1, **options)
        for scale in (1, 0.25, 0.5):
            param.grad = grad.detach() * scale
            optimizer.step()
        return param

    return call


OPS = [
    Op(
        op,
        call=steps_of(name, **options),
        dtypes=FLOATS,
        samples=[Args(T(5, 7), T(5, 7)), Args(T(67), T(67))],
        domain=POSITIVE,
        grad=0,
        slack=4,
    )
    for op, name, options in [
        ("_sgd_step", "SGD", {"momentum": 0.9, "nesterov": True}),
        ("_adam_step", "Adam", {"amsgrad": True, "betas": (0.9, 0.5), "eps": 1e-3}),
        ("_adagrad_step", "Adagrad", {"lr_decay": 0.1}),
    ]
]
