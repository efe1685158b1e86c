import importlib

import pytest


@pytest.fixture(scope="session")
def torch():
    """The reference PyTorch. Its absence fails the test: a skip would pass for parity."""
    try:
        module = importlib.import_module("torch")
    except ImportError:
        pytest.fail("this test needs PyTorch: run it with ./dev parity", pytrace=False)
    if module.__name__ != "torch":
        pytest.fail("`torch` is an alias of andon in this process", pytrace=False)
    # On few cores, two pools of spinning threads starve each other.
    module.set_num_threads(1)
    return module


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "torch" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.parity)
