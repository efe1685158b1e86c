"""cuDNN's switches. They govern GPU convolutions only; CPU results are always deterministic."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace

from .. import _C
from .._missing import explain_missing_names

deterministic: bool
benchmark = False
benchmark_limit = 10
enabled = True
allow_tf32 = True
conv = SimpleNamespace(fp32_precision="tf32")
rnn = SimpleNamespace(fp32_precision="tf32")


def is_available() -> bool:
    return False


def version() -> int | None:
    return None


@contextmanager
def flags(
    enabled: bool = False,
    benchmark: bool = False,
    benchmark_limit: int = 10,
    deterministic: bool = False,
    allow_tf32: bool = True,
) -> Iterator[None]:
    """Sets all the switches within the block."""
    wanted, module = dict(locals()), sys.modules[__name__]
    previous = {name: getattr(module, name) for name in wanted}
    try:
        for name, value in wanted.items():
            setattr(module, name, value)
        yield
    finally:
        for name, value in previous.items():
            setattr(module, name, value)


class _Settings(ModuleType):
    @property
    def deterministic(self) -> bool:
        return _C._cudnn_deterministic()

    @deterministic.setter
    def deterministic(self, mode: bool) -> None:
        _C._set_cudnn_deterministic(bool(mode))


sys.modules[__name__].__class__ = _Settings
explain_missing_names(__name__)
