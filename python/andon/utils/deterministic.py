"""`fill_uninitialized_memory`: whether deterministic mode fills `empty` tensors with NaN."""

import sys
from types import ModuleType

from .. import _C

fill_uninitialized_memory: bool


class _Settings(ModuleType):
    @property
    def fill_uninitialized_memory(self) -> bool:
        return _C._fill_uninitialized_memory()

    @fill_uninitialized_memory.setter
    def fill_uninitialized_memory(self, fill: bool) -> None:
        _C._set_fill_uninitialized_memory(fill)


sys.modules[__name__].__class__ = _Settings
