"""The layers as functions of their input and state.

A name that is assigned from `_ops` is the op itself, so a call passes through no Python.
"""

# ruff: noqa: F403

from andon import Tensor as Tensor

from ... import _overridable
from ..._missing import explain_missing_names
from ._activation import *
from ._attention import *
from ._convolution import *
from ._dropout import *
from ._embedding import *
from ._linear import *
from ._loss import *
from ._margin_loss import *
from ._normalization import *
from ._pooling import *
from ._vision import *

_overridable.make_functions_overridable(__name__, _overridable.options_by_keyword)
explain_missing_names(__name__)
