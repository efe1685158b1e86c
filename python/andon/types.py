"""Aliases for annotations."""

import os
from typing import IO, TypeAlias

from ._tensor import Tensor as Tensor
from ._types import Size as Size
from ._types import device

Device: TypeAlias = device | str | int | None
FileLike: TypeAlias = str | os.PathLike[str] | IO[bytes]
Number: TypeAlias = int | float | bool
