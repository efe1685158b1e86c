import copy
import io
import os
import pickle
import struct
import zipfile
from collections import Counter, OrderedDict

import pytest
from checkpoint_samples import FIXTURES, describe, loaded, records, sample, saved, zipped

import andon
from andon import nn

LEGACY = {"_use_new_zipfile_serialization": False}


class Tagged(andon.Tensor):
    pass


@pytest.mark.parametrize("weights_only", [True, False])
@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("options", [{}, LEGACY])
def test_sample_survives(options, protocol, weights_only):
    data = saved(andon, sample(andon), pickle_protocol=protocol, **options)
    result = loaded(andon, data, weights_only=weights_only)
    assert describe(result) == describe(sample(andon))
    assert type(result["model"]["weight"]) is nn.Parameter
    assert type(result["types"][2]) is andon.Size
    assert result["model"]._metadata == {"": {"version": 1}}
    result["views"][0][1, 1] = -1
    assert result["views"][1][1, 1] == result["views"][2][0] == -1


@pytest.mark.parametrize("name", ["pytorch_zip", "pytorch_legacy", "andon_python", "andon_cpp"])
def test_fixture_loads(name):
    assert describe(andon.load(FIXTURES / f"{name}.pt")) == describe(sample(andon))


@pytest.mark.parametrize("protocol", [2, 5])
def test_plain_python_objects(protocol):
    value = [{1, (2, 3)}, Counter("aab"), bytearray(b"\xff"), bytearray(), b"", 1 + 2j, -(10**30)]
    value += ["\ud800", andon.strided, OrderedDict(a=1)]
    result = loaded(andon, saved(andon, value, pickle_protocol=protocol))
    assert result == value
    assert list(map(type, result)) == list(map(type, value))


def test_identity_and_cycles_survive():
    tensor, inner = andon.ones(2), []
    value = (inner, tensor, tensor)
    inner.append(value)
    result = loaded(andon, saved(andon, value))
    assert result[0][0] is result
    assert result[1] is result[2]


def test_attributes_and_subclasses_survive():
    tensor, parameter = andon.ones(2), nn.Parameter(andon.ones(2), requires_grad=False)
    tensor.note = parameter.note = "kept"
    data = saved(andon, [tensor, parameter, andon.Tensor._make_subclass(Tagged, tensor, True)])
    with andon.serialization.safe_globals([Tagged]):
        tensor, parameter, tagged = loaded(andon, data)
    assert tensor.note == parameter.note == "kept"
    assert not parameter.requires_grad
    assert type(tagged) is Tagged
    assert tagged.requires_grad
    assert tagged.is_leaf


def test_result_of_an_op_loads_as_a_leaf():
    result = loaded(andon, saved(andon, andon.ones(2, requires_grad=True) * 2))
    assert (result.requires_grad, result.is_leaf, result.tolist()) == (True, True, [2, 2])


def test_resumed_training_ends_in_the_same_bits():
    def start():
        model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4))
        return model, andon.optim.Adam(model.parameters())

    def step(model, optimizer):
        optimizer.zero_grad()
        model(andon.arange(12.0).reshape(4, 3)).pow(3).sum().backward()
        optimizer.step()

    first, second = start(), start()
    step(*first)
    states = loaded(andon, saved(andon, [part.state_dict() for part in first]))
    for part, state in zip(second, states, strict=True):
        part.load_state_dict(state)
    step(*first)
    step(*second)
    assert andon.fingerprint(first) == andon.fingerprint(second)


@pytest.mark.parametrize("name", ["模型 é.pt", ".hidden", "no_suffix", "a\udcffb.pt", "x" * 255])
def test_paths(tmp_path, name):
    andon.save(andon.ones(2), tmp_path / name)
    assert os.listdir(tmp_path) == [name]
    for path in (tmp_path / name, str(tmp_path / name), os.fsencode(tmp_path / name)):
        assert andon.load(path).tolist() == [1, 1]


def test_layout_is_aligned_valid_and_repeatable():
    data = saved(andon, sample(andon))
    assert data == saved(andon, sample(andon))
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        assert archive.testzip() is None
        for entry in archive.infolist():
            lengths = struct.unpack_from("<HH", data, entry.header_offset + 26)
            assert (entry.header_offset + 30 + sum(lengths)) % 64 == 0


def test_file_is_read_from_its_position():
    buffer = io.BytesIO()
    buffer.write(b"header")
    for value, options in [(1, LEGACY), (2, LEGACY), (3, {})]:
        andon.save(andon.tensor(value), buffer, **options)
    buffer.seek(6)
    assert [andon.load(buffer).item() for _ in range(3)] == [1, 2, 3]
    assert buffer.read() == b""


def test_file_that_moves_few_bytes_at_a_time():
    class Trickle(io.BytesIO):
        def write(self, data):
            return super().write(data[:7])

        def read(self, count):
            return super().read(min(count, 7))

    file = Trickle()
    andon.save(sample(andon), file)
    file.seek(0)
    assert describe(andon.load(file)) == describe(sample(andon))


def test_error_of_a_file_object_reaches_the_caller():
    class Broken(io.BytesIO):
        def read(self, _):
            raise ConnectionError

        write = read

    with pytest.raises(ConnectionError):
        andon.save(1, Broken())
    with pytest.raises(ConnectionError):
        andon.load(Broken(b"x"))
    with pytest.raises(TypeError, match="binary mode"):
        andon.load(io.StringIO("text"))
    with pytest.raises(AttributeError, match="path or a file"):
        andon.save(1, None)


def test_rezipped_with_compression():
    value = [sample(andon), andon.arange(300_000) % 251]
    data = zipped(records(saved(andon, value)), zipfile.ZIP_DEFLATED)
    assert describe(loaded(andon, data)) == describe(value)


def test_big_endian():
    contents = records(saved(andon, andon.zeros(2)))
    contents.update({"byteorder": b"big", "data/0": struct.pack(">2f", 1.5, -2)})
    assert loaded(andon, zipped(contents)).tolist() == [1.5, -2]


def test_python_2_strings():
    data = zipped({"data.pkl": b"\x80\x02U\x01\xe9."})
    assert loaded(andon, data, encoding="latin1") == "é"
    assert loaded(andon, data, encoding="bytes") == b"\xe9"


def from_gpu():
    contents = records(saved(andon, andon.ones(2)))
    contents["data.pkl"] = contents["data.pkl"].replace(b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:7")
    return zipped(contents)


@pytest.mark.parametrize(
    "where", ["cpu", andon.device("cpu"), {"cuda:7": "cpu"}, lambda storage, _: storage]
)
def test_map_location(where):
    result = loaded(andon, from_gpu(), where)
    assert (result.device.type, result.tolist()) == ("cpu", [1, 1])


@pytest.mark.parametrize("where", [None, {"cuda:0": "cpu"}, lambda storage, _: None])
def test_missing_device_names_the_remedy(where):
    with pytest.raises(RuntimeError, match=r"cuda:7.*map_location='cpu'"):
        loaded(andon, from_gpu(), where)


def test_map_location_sees_each_storage_once():
    seen, base = [], andon.ones(4)
    loaded(andon, saved(andon, [base, base[1:]]), lambda s, where: seen.append((s.nbytes(), where)))
    assert seen == [(16, "cpu")]
    with pytest.raises(TypeError, match="map_location"):
        loaded(andon, saved(andon, base), 3)


def test_mmap_is_private_and_outlives_the_file(tmp_path):
    path = tmp_path / "mapped.pt"
    andon.save(andon.arange(5000), path)
    mapped = andon.load(path, mmap=True)
    with open("/proc/self/maps") as maps:
        assert str(path) in maps.read()
    mapped[0] = 9
    assert andon.load(path)[0] == 0
    andon.save(None, path)
    assert mapped.tolist() == [9, *range(1, 5000)]


def test_mmap_is_refused_where_it_cannot_work():
    with pytest.raises(ValueError, match="needs a path"):
        loaded(andon, saved(andon, 1), mmap=True)
    with pytest.raises(RuntimeError, match="needs the zip format"):
        andon.load(FIXTURES / "pytorch_legacy.pt", mmap=True)


def test_pickle_module_is_used():
    class Pure:
        Pickler, Unpickler = pickle._Pickler, pickle._Unpickler

    data = saved(andon, [range(3), andon.ones(1)], pickle_module=Pure)
    assert loaded(andon, data, pickle_module=Pure)[0] == range(3)
    with pytest.raises(RuntimeError, match="excludes pickle_module"):
        loaded(andon, data, pickle_module=Pure, weights_only=True)


def test_shared_memory_with_two_dtypes_is_refused():
    tensor = andon.ones(2)
    with pytest.raises(RuntimeError, match="one dtype"):
        saved(andon, [tensor, tensor.view(andon.int32)])


def test_plain_pickle():
    assert describe(pickle.loads(pickle.dumps(sample(andon)))) == describe(sample(andon))


def test_storage_is_a_window_on_the_tensor():
    tensor = andon.arange(4, dtype=andon.int16)
    typed, untyped = tensor[2:].storage(), tensor[2:].untyped_storage()
    assert isinstance(typed, andon.ShortStorage)
    assert (len(typed), len(untyped), typed.nbytes()) == (4, 8, 8)
    assert typed.data_ptr() == untyped.data_ptr() == tensor.data_ptr()
    twin = copy.deepcopy(typed)
    untyped[1] = 1
    assert (tensor[0], typed[0], twin[0]) == (256, 256, 0)
    assert typed.copy_(twin).tolist() == tensor.tolist() == [0, 1, 2, 3]
    assert loaded(andon, saved(andon, typed)).tolist() == [0, 1, 2, 3]
    assert andon.FloatStorage([1, 2]).fill_(0.5).tolist() == [0.5, 0.5]


@pytest.mark.slow
def test_over_4_gib(tmp_path):
    # The first record needs 64-bit sizes, and those after it 64-bit offsets.
    size, path = 2**32 + 100, tmp_path / "large.pt"
    large = andon.empty(size, dtype=andon.uint8)
    large[:: 2**28] = andon.arange(17, dtype=andon.uint8)
    try:
        andon.save([large, andon.tensor([1.5])], path)
        del large
        with zipfile.ZipFile(path) as archive:
            assert archive.getinfo("large/data/0").file_size == size
            assert archive.read("large/data/1") == struct.pack("<f", 1.5)
        large, after = andon.load(path)
    finally:
        path.unlink(missing_ok=True)
    assert (len(large), large[:: 2**28].tolist(), after.item()) == (size, list(range(17)), 1.5)
