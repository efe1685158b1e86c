import argparse
import gzip
import io
import os
import pickle
import random
import struct
import tarfile
import zipfile

import pytest
from checkpoint_samples import FIXTURES, describe, loaded, records, sample, saved, zipped

import andon
from andon import serialization

REFUSALS = (RuntimeError, EOFError, pickle.UnpicklingError)
ZIP = (FIXTURES / "pytorch_zip.pt").read_bytes()
LEGACY = (FIXTURES / "pytorch_legacy.pt").read_bytes()


def zip_of(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, "contents")
    return buffer.getvalue()


def load_pickle(body):
    return loaded(andon, zipped({"data.pkl": b"\x80\x02" + body + b"."}))


FOREIGN = {
    "empty": (b"", EOFError),
    "HTML": (b"\n<!DOCTYPE html>\n<title>404</title>", pickle.UnpicklingError),
    "Git LFS": (b"version https://git-lfs.github.com/spec/v1\n", pickle.UnpicklingError),
    "JSON": (b'{"error": "Entry not found"}', pickle.UnpicklingError),
    "Invalid username": (b"Invalid username or password.", pickle.UnpicklingError),
    "safetensors": (struct.pack("<Q", 0x280) + b'{"weight":{"dtype":', pickle.UnpicklingError),
    "gzip": (gzip.compress(ZIP), pickle.UnpicklingError),
    "tar archive": (tarfile.TarInfo("model.pt").tobuf(), pickle.UnpicklingError),
    "zeros": (bytes(1000), pickle.UnpicklingError),
    "plain pickle": (pickle.dumps({"a": 1}), RuntimeError),
    "TorchScript": ((FIXTURES / "torchscript.pt").read_bytes(), RuntimeError),
    "npz": (zip_of("weight.npy"), RuntimeError),
    "unpack": (zip_of("run/model.pt"), RuntimeError),
    "version": (zipped({"data.pkl": b"N.", "version": b"99\n"}), RuntimeError),
}


@pytest.mark.parametrize("weights_only", [True, False])
@pytest.mark.parametrize("cause", FOREIGN)
def test_foreign_file_is_named(cause, weights_only, tmp_path, monkeypatch):
    data, error = FOREIGN[cause]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.pt").write_bytes(data)
    with pytest.raises(error, match=cause) as raised:
        andon.load("model.pt", weights_only=weights_only)
    assert "'model.pt'" in str(raised.value)


def test_unreadable_path(tmp_path):
    for name in ("missing.pt", "not utf-8 \udcff"):
        with pytest.raises(FileNotFoundError, match=name[:7]):
            andon.load(tmp_path / name)
    with pytest.raises(IsADirectoryError):
        andon.load(tmp_path)
    with pytest.raises(ValueError, match="null byte"):
        andon.load("a\0b")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="seek"):
        andon.load(tmp_path / "pipe")


@pytest.mark.parametrize("data", [ZIP, LEGACY], ids=["zip", "legacy"])
def test_every_truncation_is_named(data):
    for length in range(1, len(data)):
        with pytest.raises((RuntimeError, EOFError), match="truncated"):
            loaded(andon, data[:length])


@pytest.mark.parametrize("mmap", [False, True])
def test_flipped_bit_in_a_tensor_fails_its_checksum(mmap, tmp_path):
    data = bytearray(saved(andon, andon.zeros(200_000)))
    data[len(data) // 2] ^= 1
    (tmp_path / "model.pt").write_bytes(data)
    with pytest.raises(RuntimeError, match=r"data/0.*CRC"):
        andon.load(tmp_path / "model.pt", mmap=mmap)


@pytest.mark.parametrize("compression", [None, zipfile.ZIP_DEFLATED])
def test_no_flipped_bit_changes_the_result(compression):
    value = {"w": andon.arange(6.0).reshape(2, 3), "step": 7}
    good = saved(andon, value)
    good = zipped(records(good), compression) if compression else good
    refused = 0
    for bit in range(8 * len(good)):
        data = bytearray(good)
        data[bit // 8] ^= 1 << bit % 8
        try:
            assert describe(loaded(andon, data)) == describe(value)
        except REFUSALS:
            refused += 1
    assert refused > 2 * len(good)


def mutate(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randrange(len(data)), rng.randrange(len(data))
        pieces = [rng.randbytes(1), b"\xff" * 4, b"", data[other : other + rng.randint(1, 20)]]
        data[at : at + rng.choice([0, 1, 1, 4])] = rng.choice(pieces)
    return bytes(data)


@pytest.mark.parametrize("protocol", [2, 5, "legacy"])
def test_mutated_pickles_load_or_are_refused(protocol):
    rng = random.Random(0)
    legacy = protocol == "legacy"
    contents = {} if legacy else records(saved(andon, sample(andon), pickle_protocol=protocol))
    refused = 0
    for _ in range(1000):
        data = mutate(LEGACY if legacy else contents["data.pkl"], rng)
        try:
            loaded(andon, data if legacy else zipped({**contents, "data.pkl": data}), "cpu")
        except REFUSALS:
            refused += 1
    assert 500 < refused < 1000


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"K\x00K\x04\x85", b"K\x01K\x04\x85", "inside the storage"),
        (b"K\x00K\x04\x85", b"J\xff\xff\xff\xffK\x04\x85", "offset must not be negative"),
        (b"K\x01\x85", b"K\x02\x85", "inside the storage"),
        (b"K\x01\x85", b"J\xff\xff\xff\xff\x85", "strides must not be negative"),
        (b"K\x01\x85", b"\x8a\x08" + struct.pack("<q", 2**62) + b"\x85", "overflows"),
        (b"K\x04t", b"\x8a\x08" + struct.pack("<q", 2**60) + b"t", "should hold"),
        (b"\x01\0\0\x000", b"\x01\0\0\x009", "data/9' is missing"),
    ],
)
def test_layout_is_checked_against_the_data(old, new, cause):
    contents = records(saved(andon, andon.ones(4)))
    assert contents["data.pkl"].count(old) == 1
    contents["data.pkl"] = contents["data.pkl"].replace(old, new)
    with pytest.raises(RuntimeError, match=cause):
        loaded(andon, zipped(contents))


def test_claimed_size_is_not_allocated():
    data = bytearray(zipped({"data.pkl": b"N."}, zipfile.ZIP_DEFLATED))
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, 2**32 - 2)
    with pytest.raises(RuntimeError, match="claims to hold"):
        loaded(andon, data)
    with pytest.raises(EOFError, match="truncated"):
        load_pickle(b"\x8e" + struct.pack("<Q", 2**60))
    assert load_pickle(b"Nr\xff\xff\xff\xff") is None


def test_nesting_is_limited():
    assert load_pickle(b")" + b"\x85" * 400)
    with pytest.raises(pickle.UnpicklingError, match="nest at most"):
        load_pickle(b")" + b"\x85" * 200_000)
    # A flat list, in which each tuple holds the one before.
    with pytest.raises(pickle.UnpicklingError, match="nest at most"):
        load_pickle(b"])q\0a" + b"h\0\x85q\0a" * 1000)


def test_work_is_limited():
    doubled = b")q\0" + b"h\0\x86q\0" * 100
    assert load_pickle(doubled)
    for body in (b"}" + doubled + b"Ns", b"c__builtin__\nset\n" + doubled + b"\x85R"):
        with pytest.raises(pickle.UnpicklingError, match="repeats its parts"):
            load_pickle(body)


class Calls:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


def test_code_runs_only_when_asked(tmp_path):
    data = saved(andon, Calls(os.mkdir, (str(tmp_path / "made"),)))
    with pytest.raises(pickle.UnpicklingError, match=r"mkdir.*weights_only=False"):
        loaded(andon, data)
    assert not (tmp_path / "made").exists()
    loaded(andon, data, weights_only=False)
    assert (tmp_path / "made").exists()


def test_allowed_callables_take_only_their_usual_arguments():
    endless = andon.zeros(1).expand(2**40)
    from_type = andon._utils._rebuild_from_type_v2
    for call in (
        Calls(bytearray, (2**40,)),
        Calls(set, (endless,)),
        Calls(andon.Size, (endless,)),
        Calls(andon.Tensor, (2**40,)),
        Calls(andon.FloatStorage, (2**40,)),
        Calls(from_type, (bytearray, andon.Tensor, (2**40,), {})),
    ):
        with pytest.raises(pickle.UnpicklingError, match="weights_only"):
            loaded(andon, saved(andon, call))


def test_classes_and_methods_cannot_be_changed():
    state = b"}X\x05\0\0\0itemsNsb"
    for target in (b"ctorch\nTensor\n", b"ccollections\nOrderedDict\n)R"):
        with pytest.raises(pickle.UnpicklingError):
            load_pickle(target + state)


def test_safe_globals():
    data = saved(andon, [argparse.Namespace(lr=0.1), andon.nn.Linear(2, 2)])
    assert serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(data)) == [
        "argparse.Namespace",
        "torch.nn.modules.linear.Linear",
    ]
    with serialization.safe_globals([argparse.Namespace, andon.nn.Linear]):
        arguments, layer = loaded(andon, data)
    assert (arguments.lr, layer(andon.ones(2)).shape) == (0.1, (2,))
    assert serialization.get_safe_globals() == []
    with pytest.raises(pickle.UnpicklingError, match="Namespace"):
        loaded(andon, data)


def test_environment_overrides_the_default(monkeypatch):
    data = saved(andon, range(3))
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    assert loaded(andon, data) == range(3)
    monkeypatch.setenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "1")
    with pytest.raises(pickle.UnpicklingError):
        loaded(andon, data, weights_only=False)
