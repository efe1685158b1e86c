"""The wrappers that spread a model over devices, as far as they apply to one CPU."""

from ..._missing import explain_missing_names
from .data_parallel import DataParallel
from .distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel"]

explain_missing_names(__name__)
