"""The ops, under the name by which subclasses of PyTorch's recurrent layers call them."""

from ._C._functions import *  # noqa: F403
