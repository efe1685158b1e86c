from harness import ALL, DTYPE, NUMBERS, Args, Lib, Op, Raises, T

SIZES = [Args((2, 3), dtype=DTYPE), Args((), dtype=DTYPE), Args((0, 4), dtype=DTYPE), Args(3, 2)]
BAD_SIZES = [
    Raises(RuntimeError, (2, -1), match="negative"),
    Raises(RuntimeError, (2**40, 2**40), match="overflow"),
    Raises(TypeError, (2.5,)),
]
LARGE = [Args((131, 1031), dtype=DTYPE)]
LIKE = [{}, {"dtype": Lib("int32")}, {"memory_format": Lib("contiguous_format")}]
NEW = [Args(T(2), (3, 4)), Args(T(2), ()), Args(T(2), (0, 1), dtype=Lib("float64"))]
SPACES = [
    Args(0, 1, 5, dtype=DTYPE),
    Args(2, -2, 9, dtype=DTYPE).only(set(ALL) - {"uint8"}),
    Args(1, 2, 1, dtype=DTYPE),
    Args(1, 2, 0, dtype=DTYPE),
    Args(-1.5, 1.75, 100),
]

OPS = [
    Op("empty", samples=SIZES, errors=BAD_SIZES, uninitialized=True, view=True),
    Op(
        "empty_strided",
        samples=[Args((2, 3), (1, 2), dtype=DTYPE), Args((4, 2), (0, 7), dtype=DTYPE)],
        errors=[Raises(RuntimeError, (2, 3), (1,)), Raises(RuntimeError, (2,), (-1,))],
        uninitialized=True,
        view=True,
    ),
    Op("zeros", samples=SIZES, errors=BAD_SIZES, large=LARGE),
    Op("ones", samples=SIZES, errors=BAD_SIZES, large=LARGE),
    Op(
        "full",
        samples=[Args((2, 3), 7, dtype=DTYPE), Args((2,), 1.5), Args((2,), 3), Args((), True)],
        errors=[Raises(RuntimeError, (2,), 300, dtype=Lib("uint8"), match="overflow")],
    ),
    Op("scalar_tensor", samples=[Args(3, dtype=DTYPE), Args(3), Args(2.5)]),
    Op("empty_like", kwargs=LIKE, uninitialized=True, view=True, grad=0),
    Op("zeros_like", kwargs=LIKE, view=True),
    Op("ones_like", kwargs=LIKE, view=True),
    Op("full_like", kwargs=[{"fill_value": 2.5} | more for more in LIKE], view=True),
    Op("new_empty", samples=NEW, uninitialized=True, grad=0),
    Op("new_zeros", samples=NEW),
    Op("new_ones", samples=NEW),
    Op("new_full", samples=NEW, kwargs=[{"fill_value": 3}]),
    Op(
        "arange",
        dtypes=NUMBERS,
        samples=[
            Args(5, dtype=DTYPE),
            Args(2, 70, dtype=DTYPE),
            Args(9, 0, -2, dtype=DTYPE),
            Args(0, 1, 0.1),
            Args(2.5),
            Args(3, 3),
            Args(2**53, 2**53 + 3),
        ],
        large=[Args(0, 1000, 0.007, dtype=DTYPE)],
        errors=[
            Raises(RuntimeError, 0, 5, 0, match="step"),
            Raises(RuntimeError, 0, 5, -1),
            Raises(RuntimeError, 0, float("inf")),
            Raises(RuntimeError, float("nan")),
            Raises(RuntimeError, 0, 1e30, 1e-30),
        ],
    ),
    Op(
        "linspace",
        dtypes=NUMBERS,
        samples=SPACES,
        large=[Args(-3, 5, 135061, dtype=DTYPE)],
        errors=[Raises(RuntimeError, 0, 1, -1, match="steps")],
        differs=["bool"],
    ),
    Op(
        "logspace",
        dtypes=NUMBERS,
        samples=SPACES,
        kwargs=[{}, {"base": 2}],
        large=[Args(-3, 5, 135061, dtype=DTYPE)],
        errors=[Raises(RuntimeError, 0, 1, -1, match="steps")],
        differs=["bool"],
    ),
    Op(
        "eye",
        samples=[Args(3, dtype=DTYPE), Args(2, 4, dtype=DTYPE), Args(4, 2), Args(0)],
        errors=[Raises(RuntimeError, -1), Raises(RuntimeError, 2, -1)],
    ),
]
