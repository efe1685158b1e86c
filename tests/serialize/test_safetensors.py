"""The safetensors format: round trips, files that lie, and the package of that name."""

import json
import random
import struct
import subprocess
import sys

import pytest

import andon
from andon import safetensors
from andon.safetensors import SafetensorError, safe_open

DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"
ODD_TEXT = 'a"b\\c/\n\t\x00\x1f\x7f é 語 🙂'


def samples(lib):
    tensors = {name: lib.arange(6).view(2, 3).to(getattr(lib, name)) for name in DTYPES.split()}
    return tensors | {"": lib.tensor(1.5), ODD_TEXT: lib.ones(1), "empty": lib.zeros(2, 0, 3)}


def contents(tensors):
    return {name: (str(t.dtype), tuple(t.shape), t.tolist()) for name, t in tensors.items()}


def file_of(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(shape=(2,), offsets=(0, 8), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("backend", ["pread", "mmap"])
def test_round_trip(path, backend):
    safetensors.save_file(samples(andon), path)
    loaded = safetensors.load_file(path, backend=backend)
    assert contents(loaded) == contents(samples(andon))
    loaded["float32"].zero_()
    assert path.read_bytes() == safetensors.save(samples(andon))
    assert contents(safetensors.load(path.read_bytes())) == contents(samples(andon))


def test_views_and_parameters_are_saved_by_value():
    weight = andon.nn.Parameter(andon.arange(6.0).view(2, 3))
    tensors = {"a": weight, "b": weight.T, "c": weight[1], "d": weight[0, 1].expand(2)}
    assert contents(safetensors.load(safetensors.save(tensors))) == contents(tensors)


def test_metadata_stays_text(path):
    metadata = {"step": "007", "config": '{"a": null}', "flag": "true", ODD_TEXT: ODD_TEXT}
    for given in (metadata, {}, None):
        safetensors.save_file({}, path, given)
        assert safe_open(path).metadata() == given


def test_other_writers_headers(path):
    """Spaces, escapes, unknown fields, another order and no padding are all allowed."""
    header = {
        ODD_TEXT: {"extra": [{"x": -1.5e3}, None, True, "]"], **entry([1], [4, 8])},
        "__metadata__": None,
        "first": entry([1], [0, 4]),
        "narrow": entry([2], [8, 10], "F8_E4M3"),
    }
    for indent in range(4):
        text = json.dumps(header, indent=1).encode() + b" " * indent
        path.write_bytes(file_of(text, struct.pack("<2f", 1, 2) + b"xx"))
        with safe_open(path, "pt", backend="mmap") as file:
            assert file.offset_keys() == ["first", ODD_TEXT, "narrow"]
            assert file.keys() == [ODD_TEXT, "first", "narrow"]
            assert file.get_tensor(ODD_TEXT).tolist() == [2]
            assert file.get_tensor("first").data_ptr() % 4 == 0
            with pytest.raises(NotImplementedError, match=r"'narrow' .* F8_E4M3"):
                file.get_tensor("narrow")
            with pytest.raises(SafetensorError, match="no tensor called 'second'"):
                file.get_tensor("second")
        with pytest.raises(SafetensorError, match="closed"):
            file.keys()


def test_slices(path):
    whole = andon.arange(60).view(5, 4, 3)
    safetensors.save_file({"x": whole, "scalar": andon.tensor(7)}, path)
    file = safe_open(path)
    part = file.get_slice("x")
    assert (part.get_shape(), part.get_dtype()) == ([5, 4, 3], "I64")
    rows = [2, -1, slice(1, 3), slice(None, None, 2), slice(4, 2), slice(-2, 99), slice(9, None)]
    for index in [*rows, *((row, 1) for row in rows), (..., 0), (None, 1), [3, 0], (), True]:
        assert andon.equal(part[index], whole[index]), index
    assert part[1:3].untyped_storage().nbytes() == 2 * 12 * 8
    assert file.get_slice("scalar")[...].item() == 7
    with pytest.raises(IndexError):
        part[5]


def test_load_goes_by_the_suffix(path):
    safetensors.save_file(samples(andon), path)
    assert contents(andon.load(path, "cpu", mmap=True)) == contents(samples(andon))
    with pytest.raises(RuntimeError, match="map_location must be a device, got dict"):
        andon.load(path, {"cuda": "cpu"})
    andon.save({}, path)
    with pytest.raises(SafetensorError, match="zip archive"):
        andon.load(path)


def tied_model(lib):
    model = lib.nn.Sequential(lib.nn.Embedding(5, 3), lib.nn.Linear(3, 5))
    model[1].weight = model[0].weight
    return model


def test_tied_weights_are_saved_once(path):
    model, other = tied_model(andon), tied_model(andon)
    safetensors.save_model(model, path, {"note": "x"})
    assert safe_open(path).keys() == ["0.weight", "1.bias"]
    assert safe_open(path).metadata() == {"1.weight": "0.weight", "note": "x"}
    assert safetensors.load_model(other, path) == ([], [])
    assert andon.fingerprint(other) == andon.fingerprint(model)

    safetensors.save_file({"1.weight": andon.ones(5, 3), "more": andon.ones(1)}, path)
    with pytest.raises(RuntimeError, match=r"1\.bias"):
        safetensors.load_model(other, path)
    assert safetensors.load_model(other, path, strict=False) == (["1.bias"], ["more"])
    assert other[0].weight.eq(1).all()


ONE = json.dumps(entry()).encode()
BAD_FILES = {
    "only 3 bytes": b"abc",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
    "HTML": b"<!DOCTYPE html>",
    "1 to 100000000 bytes, got 18446744073709551615": b"\xff" * 8 + b'{"a":',
    "10 bytes, but its header claims 99999999": struct.pack("<Q", 99_999_999) + b"{}",
    "describes 8 bytes of tensors, but 7 follow": file_of({"a": entry()}, bytes(7)),
    "describes 8 bytes of tensors, but 9 follow": file_of({"a": entry()}, bytes(9)),
    f"describes {2**52} bytes": file_of({"a": entry([2**50], [0, 2**52])}, bytes(8)),
    r"needs 12 bytes, but has the offsets \[0, 8\]": file_of({"a": entry([3])}, bytes(8)),
    r"offsets \[8, 0\]": file_of({"a": entry(offsets=[8, 0])}, bytes(8)),
    "'a', of F4": file_of({"a": entry([3], [0, 1], "F4")}, bytes(1)),
    "size of 'a' overflows": file_of({"a": entry([2**62, 4], [0, 0])}),
    "size of 'b' overflows": file_of({"b": entry([0, 2**40, 2**40], [0, 0])}),
    "'b' must start at offset 8, got 0": file_of({"a": entry(), "b": entry()}, bytes(8)),
    "'a' must start at offset 0, got 4": file_of({"a": entry(offsets=[4, 12])}, bytes(12)),
    "two tensors called 'a'": file_of(b'{"a":%s,"a":%s}' % (ONE, ONE), bytes(8)),
    "unknown dtype 'F33'": file_of({"a": entry(dtype="F33")}, bytes(8)),
    "two data_offsets": file_of({"a": entry(offsets=[0])}),
    "needs a dtype": file_of({"a": {}}),
    'whole number .* got "-2': file_of({"a": entry([-2])}),
    'whole number .* got "2.0': file_of({"a": entry([2.0])}),
    f'whole number .* got "{2**63}': file_of({"a": entry([2**63])}),
    "at most 64 numbers": file_of({"a": entry([1] * 65)}),
    "each field only once": file_of(b'{"a":{"shape":[],"shape":[]}}'),
    "levels of nesting": file_of(b'{"a":{"x":' + b"[" * 100_000),
    "expected a string": file_of({"__metadata__": {"step": 7}}),
    "UTF-8": file_of(b'{"\xc0\x80":%s}' % ONE, bytes(8)),
    "surrogate pair": file_of({"\ud800": entry()}, bytes(8)),
    "rest of a string": file_of(b'{"a'),
    "expected '{'": file_of([]),
    "expected the end": file_of(b"{} {}"),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_header_is_refused_on_opening(cause, path):
    path.write_bytes(BAD_FILES[cause])
    with pytest.raises(SafetensorError, match=cause) as raised:
        safe_open(path)
    assert "model.safetensors" in str(raised.value)


def test_no_damage_crashes():
    good, rng = safetensors.save(samples(andon), {"a": "b"}), random.Random(0)
    for size in range(len(good)):
        with pytest.raises(SafetensorError):
            safetensors.load(good[:size])
    refused = 0
    for _ in range(3000):
        damaged = bytearray(good)
        damaged[rng.randrange(len(good))] = rng.choice(b'09-"\\u{[,:\xf0\x00')
        try:
            assert sum(t.nbytes for t in safetensors.load(damaged).values()) < len(good)
        except SafetensorError:
            refused += 1
    assert refused > 1500


@pytest.mark.parametrize(
    ("error", "tensors", "metadata"),
    [
        (ValueError, [andon.ones(1)], None),
        (ValueError, {"a": 1}, None),
        (ValueError, {"__metadata__": andon.ones(1)}, None),
        (ValueError, {"\ud800": andon.ones(1)}, None),
        (TypeError, {1: andon.ones(1)}, None),
        (TypeError, {}, {"step": 7}),
        (RuntimeError, {"a": andon.ones(1), "b": andon.ones(1).expand(2**62)}, None),
        (andon.OutOfMemoryError, {"a": andon.ones(1), "b": andon.ones(1).expand(2**58)}, None),
    ],
)
def test_a_failed_save_leaves_the_old_file(error, tensors, metadata, path):
    path.write_bytes(b"old")
    with pytest.raises(error):
        safetensors.save_file(tensors, path, metadata)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


def test_storages_map_files_and_slice(lib, path):
    path.write_bytes(bytes(range(8)))
    lib.UntypedStorage.from_file(str(path), False, 8).fill_(0)
    shared = lib.UntypedStorage.from_file(str(path), True, 10)
    shared[1:3].fill_(9)
    assert list(path.read_bytes()) == shared.tolist() == [0, 9, 9, 3, 4, 5, 6, 7, 0, 0]
    with pytest.raises(RuntimeError):
        lib.UntypedStorage.from_file(str(path), False, 11)


def test_asarray_shares_what_it_can(lib):
    import numpy as np

    array, raw = np.zeros(2, np.float32), bytearray(4)
    lib.asarray(array, copy=False).add_(1)
    lib.asarray(array, copy=True).add_(1)
    lib.asarray(raw, dtype=lib.int16).add_(1)
    assert array.tolist() == [1, 1] and raw == b"\1\0\1\0"
    assert lib.asarray(array, dtype=lib.int8).tolist() == [1, 1]
    assert lib.asarray(np.float64(2)).dtype == lib.float64
    assert lib.asarray([1.0], requires_grad=True).requires_grad
    for source, dtype in (([1], None), (array, lib.int8)):
        with pytest.raises(ValueError):
            lib.asarray(source, dtype=dtype, copy=False)


def test_the_bytes_are_the_packages(torch, path):
    import safetensors.torch as package

    for metadata in (None, {ODD_TEXT: ODD_TEXT}):
        theirs = package.save(samples(torch), metadata)
        assert safetensors.save(samples(andon), metadata) == theirs
    path.write_bytes(theirs)
    assert contents(andon.load(path)) == contents(torch.load(path))
    assert list(andon.load(path)) == list(torch.load(path))

    model = tied_model(torch)
    package.save_model(model, str(path))
    theirs, twin = path.read_bytes(), tied_model(andon)
    safetensors.load_model(twin, path)
    safetensors.save_model(twin, path)
    assert path.read_bytes() == theirs


PACKAGE_USER = """
import struct, sys, torch
from safetensors import safe_open
from safetensors.torch import load, load_file, load_model, save, save_file, save_model

path = sys.argv[1]
tensors = {"a": torch.rand(4, 3), "b": torch.rand(3).bfloat16(), "c": torch.ones(0), "d": torch.tensor(3)}
expected = torch.fingerprint(tensors)
save_file(tensors, path)
assert torch.fingerprint(load(save(tensors))) == torch.fingerprint(torch.load(path)) == expected
for _ in ("aligned", "not aligned"):
    for backend in ("mmap", "pread"):
        assert torch.fingerprint(load_file(path, backend=backend)) == expected
        with safe_open(path, "pt", backend=backend) as file:
            assert torch.equal(file.get_slice("a")[1:3, :2], tensors["a"][1:3, :2])
    data = save(tensors)
    end = 8 + struct.unpack_from("<Q", data)[0]
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", end - 7) + data[8:end] + b" " + data[end:])

models = [torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)) for _ in range(2)]
for model in models:
    model[1].weight = model[0].weight
save_model(models[0], path)
load_model(models[1], path)
assert torch.fingerprint(models[0]) == torch.fingerprint(models[1])
"""


@pytest.mark.parity
def test_the_package_works_on_andon(path):
    command = [sys.executable, "-m", "andon", "run", "-", path]
    result = subprocess.run(command, input=PACKAGE_USER, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
