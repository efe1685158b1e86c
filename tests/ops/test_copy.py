from harness import ALL, POSITIVE, Args, Lib, Op, Raises, T

FORMATS = [{}, {"memory_format": Lib("contiguous_format")}]
CHANNELS_LAST = Args(T(2, 3, 4, 5), memory_format=Lib("channels_last"))
# A negative or non-finite number has no defined value as an unsigned or any integer.
CONVERTS = {"domain": POSITIVE, "skip": {"nonfinite": "undefined for integer results"}}
# Differences of step 1e-6 vanish in a narrower dtype.
NARROWS = CONVERTS | {"skip": CONVERTS["skip"] | {"gradcheck": "rounds"}}

OPS = [
    Op(
        "copy_",
        samples=[Args(T(3, 4), T(3, 4)), Args(T(3, 4), T(4)), Args(T(3, 4), T()), Args(T(2), 1)],
        errors=[Raises(RuntimeError, T(3), T(2, 3)), Raises(RuntimeError, T(3), T(2))],
    ),
    Op(
        "copy_",
        id="converting",
        samples=[Args(T(3, 37), T(3, 37, dtype=dtype)) for dtype in ALL],
        **CONVERTS,
    ),
    Op(
        "fill_",
        samples=[Args(T(3, 4), 2), Args(T(3, 4), T()), Args(T(), True)],
        errors=[Raises(RuntimeError, T(3), T(2)), Raises(RuntimeError, T(2, dtype="int8"), 300)],
    ),
    Op("zero_"),
    Op("clone", kwargs=FORMATS, view=True),
    Op(
        "clone",
        id="channels_last",
        samples=[CHANNELS_LAST],
        errors=[Raises(RuntimeError, T(2, 3), memory_format=Lib("channels_last"))],
        view=True,
    ),
    Op("contiguous", samples=[Args(T(3, 4)), Args(T(2, 3, 4, 5)), CHANNELS_LAST], view=True),
    Op(
        "to",
        id="dtype",
        samples=[Args(T(3, 37), Lib(dtype)) for dtype in ALL],
        large=[Args(T(131, 1031), Lib(dtype)) for dtype in ("float16", "bfloat16", "int32")],
        view=True,
        **NARROWS,
    ),
    Op(
        "to",
        samples=[
            Args(T(3, 4), "cpu"),
            Args(T(3, 4), "cpu", Lib("float64")),
            Args(T(3, 4), copy=True),
            Args(T(3, 4), T(1, dtype="float64", grad=False)),
            CHANNELS_LAST,
        ],
        errors=[Raises(RuntimeError, T(2), "gpu"), Raises(TypeError, T(2), [1])],
        view=True,
    ),
    Op("_to_copy", kwargs=[{}, {"dtype": Lib("float64")}], view=True),
    Op("type_as", samples=[Args(T(3), T(2, dtype="float64")), Args(T(3), T(2))]),
    Op(
        "resize_",
        samples=[Args(T(4, 3), (2, 5)), Args(T(4, 3), ()), Args(T(4, 3), 0, 2)],
        errors=[Raises(RuntimeError, T(2), (-1,))],
        grad=0,
        skip={"layouts": "reads memory in order", "empty": "uninitialised"},
    ),
    Op(
        "resize_as_",
        samples=[Args(T(4, 3), T(2, 5))],
        grad=0,
        skip={"layouts": "reads memory in order", "empty": "uninitialised"},
    ),
    Op("set_", samples=[Args(T(2), T(3, 4))], grad=0, view=True),
    Op(
        "result_type",
        samples=[Args(T(2), T(*shape, dtype=dtype)) for dtype in ALL for shape in ((), (2,))]
        + [Args(T(2), number) for number in (True, 1, 1.5)]
        + [Args(1.5, T())],
        grad=0,
    ),
]
