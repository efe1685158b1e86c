import errno
import os
import pickle
import signal
import stat
import subprocess
import sys
import threading
import time

import pytest
from checkpoint_samples import loaded

import andon


@pytest.fixture
def path(tmp_path):
    andon.save("old", tmp_path / "model.pt")
    return tmp_path / "model.pt"


def start(script, path):
    command = [sys.executable, "-c", f"import andon, resource, signal, sys\n{script}", path]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


LIMIT_FILE_SIZE = "resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))"


def test_full_disk_leaves_the_old_file_and_nothing_else(path):
    script = f"""{LIMIT_FILE_SIZE}
try:
    andon.save(andon.ones(1 << 20), sys.argv[1])
except OSError as error:
    print(error.errno)"""
    assert start(script, path).communicate()[0] == f"{errno.EFBIG}\n"
    assert andon.load(path) == "old"
    assert os.listdir(path.parent) == [path.name]


def test_death_in_mid_write_leaves_the_old_file(path):
    script = f"""{LIMIT_FILE_SIZE}
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
andon.save(andon.ones(1 << 20), sys.argv[1])"""
    with start(script, path) as process:
        assert process.wait() == -signal.SIGXFSZ
    assert andon.load(path) == "old"


@pytest.mark.parametrize("delay_s", [0.0, 0.007, 0.03])
def test_kill_leaves_a_whole_file(path, delay_s):
    script = """
for step in range(10**6):
    andon.save((step, andon.full((1 << 20,), step)), sys.argv[1])
    print(flush=True)"""
    with start(script, path) as process:
        process.stdout.readline()
        time.sleep(delay_s)
        process.kill()
    step, values = andon.load(path)
    assert values[0] == values[-1] == step


def test_object_that_cannot_be_pickled_leaves_the_old_file(path):
    with pytest.raises(TypeError):
        andon.save([andon.ones(1), threading.Lock()], path)
    assert andon.load(path) == "old"


def test_permissions_are_kept(path):
    umask = os.umask(0)
    os.umask(umask)
    assert stat.S_IMODE(path.stat().st_mode) == 0o666 & ~umask
    path.chmod(0o640)
    andon.save("new", path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@pytest.mark.parametrize("target", ["model.pt", "not_there_yet.pt"])
def test_symbolic_link_is_followed(path, target):
    link = path.with_name("latest.pt")
    link.symlink_to(target)
    andon.save("new", link)
    assert link.is_symlink()
    assert andon.load(path.with_name(target)) == "new"


def test_pipe_is_written_directly(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    received = []
    # This also needs `save` to release the GIL.
    reader = threading.Thread(target=lambda: received.append((tmp_path / "pipe").read_bytes()))
    reader.start()
    andon.save(andon.ones(100_000), tmp_path / "pipe")
    reader.join()
    assert (tmp_path / "pipe").is_fifo()
    assert loaded(andon, received[0]).shape == (100_000,)


def test_unwritable_path(tmp_path):
    with pytest.raises(FileNotFoundError, match="missing"):
        andon.save(1, tmp_path / "missing" / "model.pt")
    with pytest.raises(RuntimeError) as raised:
        andon.save(1, tmp_path)
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), IsADirectoryError)
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OSError, match="symbolic links"):
        andon.save(1, tmp_path / "loop")
