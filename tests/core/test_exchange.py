"""Sharing memory with NumPy and through DLPack."""

import gc
import weakref

import numpy as np
import pytest

import andon

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("protocol", ["buffer", "dlpack"])
def test_a_round_trip_shares_strided_memory(lib, dtype, protocol):
    array = np.zeros((4, 6), dtype)[1:, ::2].T
    x = lib.from_numpy(array) if protocol == "buffer" else lib.from_dlpack(array)
    back = x.numpy() if protocol == "buffer" else np.from_dlpack(x)
    x[1, 2] = 1
    assert (x.dtype, x.stride()) == (getattr(lib, dtype), (2, 6))
    assert (back.dtype, back.strides) == (array.dtype, array.strides)
    assert back.dtype.type is array.dtype.type
    assert back[1, 2] == array[1, 2] == 1


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (1, 1)])
def test_degenerate_shapes(lib, shape):
    assert lib.from_numpy(np.zeros(shape)).numpy().shape == lib.zeros(shape).numpy().shape == shape


def test_each_side_keeps_the_memory_alive_and_then_lets_go(lib):
    array = np.arange(1000.0)
    alive = weakref.ref(array)
    back = lib.from_numpy(array)[10:].numpy()
    del array
    gc.collect()
    assert alive() is not None
    assert back[0] == 10
    del back
    gc.collect()
    assert alive() is None


def test_shared_memory_cannot_move(lib):
    x = lib.zeros(2)
    array = x.numpy()
    with pytest.raises(RuntimeError):
        x.resize_(10_000)
    assert array.tolist() == [0, 0]


def test_what_cannot_be_shared_is_refused(lib):
    with pytest.raises(ValueError):
        lib.from_numpy(np.arange(3)[::-1])
    with pytest.raises(ValueError):
        lib.from_numpy(np.arange(3, dtype=">i4"))
    with pytest.raises(TypeError):
        lib.from_numpy(np.array([None]))
    with pytest.raises(TypeError):
        lib.from_numpy([1])
    with pytest.raises(RuntimeError):
        lib.ones(1, requires_grad=True).numpy()
    with pytest.raises(TypeError):
        lib.ones(1, dtype=lib.bfloat16).numpy()


def test_read_only_memory_is_never_written():
    data = bytes(4)
    with pytest.warns(UserWarning, match="not writable"):
        x = andon.from_numpy(np.frombuffer(data, np.uint8))
    x += 1
    assert (data, x.tolist()) == (b"\0\0\0\0", [1, 1, 1, 1])


@pytest.mark.parametrize("dtype", ["uint16", "uint32"])
def test_wide_unsigned_arrays_convert_when_a_dtype_is_given(lib, dtype):
    array = np.array([2, 65535], dtype)
    assert lib.tensor(array, dtype=lib.float32).tolist() == [2, 65535]
    assert lib.as_tensor(array, dtype=lib.int64).tolist() == [2, 65535]
    assert lib.arange(3)[array[:1]].tolist() == [2]


def test_the_old_constructor_shares_an_array_of_its_dtype(lib):
    array = np.zeros(2, np.float32)
    lib.Tensor(array).add_(1)
    assert array.tolist() == [1, 1]


def test_frombuffer(lib):
    data = bytearray([9, 9, 1, 0, 2, 0])
    x = lib.frombuffer(data, dtype=lib.int16, offset=2)
    x[0] = 7
    assert (x.tolist(), data[2]) == ([7, 2], 7)
    with pytest.raises(ValueError):
        lib.frombuffer(data, dtype=lib.int32)


def test_a_capsule_is_consumed_once(lib):
    capsule = lib.to_dlpack(lib.ones(2, dtype=lib.bfloat16))
    assert lib.from_dlpack(capsule).tolist() == [1, 1]
    with pytest.raises(RuntimeError):
        lib.from_dlpack(capsule)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_numpy_functions_and_operands(lib):
    x = lib.tensor([1.0, 4.0])
    assert isinstance(np.sqrt(x), lib.Tensor)
    assert np.asarray(x, dtype=np.int32).tolist() == [1, 4]
    assert np.array([x[0], x[1]]).tolist() == [1, 4]
    assert (x + np.ones(2)).tolist() == [2, 5]
    assert (np.float32(2) * x).tolist() == [2, 8]


def test_pytorch_and_andon_share_memory(torch):
    theirs = torch.zeros(2, 3, dtype=torch.bfloat16).t()
    ours = andon.from_dlpack(theirs)
    ours[2, 1] = 3
    torch.from_dlpack(ours)[0, 0] = 1
    assert ours.tolist() == theirs.tolist() == [[1, 0], [0, 0], [0, 3]]


def test_float16_converts_as_numpy_does():
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16)
    exact = halves.astype(np.float32)
    ties = (exact[:-2] + exact[1:-1]) / 2
    floats = np.concatenate([exact, ties, np.nextafter(ties, 0), -ties, np.float32([65519, 65520])])
    assert np.array_equal(andon.from_numpy(halves).float().numpy(), exact)
    with np.errstate(over="ignore"):
        assert (
            andon.from_numpy(floats).half().numpy().tobytes() == floats.astype(np.float16).tobytes()
        )
