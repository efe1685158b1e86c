"""cuDNN's switches. They govern GPU convolutions only; CPU results are always deterministic."""

import sys
from types import ModuleType

from .. import _C

deterministic: bool
benchmark = False
enabled = True
allow_tf32 = True


def is_available() -> bool:
    return False


def version() -> int | None:
    return None


class _Settings(ModuleType):
    @property
    def deterministic(self) -> bool:
        return _C._cudnn_deterministic()

    @deterministic.setter
    def deterministic(self, mode: bool) -> None:
        _C._set_cudnn_deterministic(bool(mode))


sys.modules[__name__].__class__ = _Settings
