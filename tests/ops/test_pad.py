from harness import Args, Op, Raises, T

OPS = [
    Op(
        "nn.functional.pad",
        id="constant",
        samples=[Args(T(3, 4), (1, 2)), Args(T(2, 3, 4), (1, -1, 0, 2), "constant", 1.0)],
    ),
    *(
        Op(
            "nn.functional.pad",
            id=mode,
            samples=[
                Args(T(2, 3, 5), (2, 1), mode),
                Args(T(2, 3, 5), (-1, 2), mode),
                Args(T(3, 4, 5), (0, 3, 2, 1), mode),
                Args(T(1, 2, 3, 3, 3), (1, 1, 0, 2, 1, 0), mode),
            ],
            # PyTorch has kernels for fewer dtypes.
            differs=["bool"],
            errors=[
                Raises(NotImplementedError, T(5), (1, 1), mode),
                Raises(RuntimeError, T(2, 5), (1, 1), mode, 2.0),
                *([Raises(RuntimeError, T(2, 5), (6, 0), mode)] if mode != "replicate" else []),
            ],
        )
        for mode in ("reflect", "replicate", "circular")
    ),
]
