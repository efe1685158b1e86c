"""Each of a row's tests fails when the op has the fault that it is there to find."""

import pytest

from harness import FLOATS, Args, Op, Raises, T, checks, parity, same_bits


def fails(match):
    return pytest.raises(pytest.fail.Exception, match=match)


@pytest.mark.parametrize(
    ("faulty", "match"),
    [
        (lambda lib, x: x.clone() * 1.001, "result 0 is"),
        (lambda lib, x: x.double(), "has dtype"),
        (lambda lib, x: x.flatten().clone(), "has shape"),
        (lambda lib, x: x * 2 - x.detach(), "gradient 0 is"),
        (lambda lib, x: x.nan_to_num(), "not nan"),
        (lambda lib, x: x.clone() if x.numel() else x[0], "but PyTorch computes"),
        (lambda lib, x: (x.clone(), x.detach().zero_())[0], "after the call, input 0"),
    ],
)
def test_parity_finds(faulty, match, torch):
    others = ("float64", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool")
    op = Op("faulty", call=faulty, reference=lambda lib, x: x.clone(), differs=others)
    with fails(match):
        parity.check(op, torch)


def test_gradcheck_finds_a_wrong_second_derivative():
    with fails("gradgradcheck"):
        checks.check_gradients(Op("faulty", call=lambda lib, x: x.detach() * (2 * x - x.detach())))


def test_dtypes_finds_a_wrong_list_and_a_missing_error():
    with fails("computes, but the row lacks int64"):
        checks.check_dtypes(Op("clone", dtypes=FLOATS))
    with fails(r"\[int64, contiguous\]\s+raises"):
        checks.check_dtypes(Op("mean"))
    with fails("should raise IndexError"):
        checks.check_dtypes(Op("clone", errors=[Raises(IndexError, T(2))]))


def test_layouts_finds_an_op_that_ignores_strides():
    op = Op("faulty", call=lambda lib, x: x.as_strided((3, 5), (5, 1)), samples=[Args(T(3, 5))])
    with fails("transposed"):
        checks.check_layouts(op)


def test_same_bits_finds_a_dependence_on_threads_and_survives_a_crash(tmp_path, monkeypatch):
    rows = tmp_path / "faulty_rows.py"
    rows.write_text(
        "import os\nfrom harness import Op\nOPS = [\n"
        "  Op('crash', call=lambda lib, x: os._exit(9)),\n"
        "  Op('threads', call=lambda lib, x: x + 1e-7 * lib.get_num_threads(), dtypes=['float32']),\n]"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(same_bits, "usable_instruction_sets", lambda: ["baseline"])
    digests = same_bits.collect([(str(rows), 0), (str(rows), 1)])
    for index, match in enumerate(["exit 9", "baseline/7"]):
        op = Op("faulty")
        op.location = (str(rows), index)
        with fails(match):
            same_bits.check(op, digests)
