"""Averaging gradients over processes."""

from typing import Any

from andon._missing import missing_feature
from andon.nn.modules import Module


class DistributedDataParallel(Module):
    """Cannot be made. Scripts that run alone still import it, and ask `isinstance` about it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise missing_feature("andon.nn.parallel.DistributedDataParallel")
