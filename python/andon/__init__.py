"""andon: a training framework with PyTorch's API, fast on CPUs, with the same bits everywhere."""

# ruff: noqa: F401, F403, I001

from math import e, inf, nan, pi
from typing import TYPE_CHECKING, Any

from ._C import (
    are_deterministic_algorithms_enabled,
    can_cast,
    get_default_dtype,
    get_num_threads,
    is_anomaly_enabled,
    is_deterministic,
    is_deterministic_algorithms_warn_only_enabled,
    is_grad_enabled,
    is_inference_mode_enabled,
    promote_types,
    set_default_dtype,
    set_deterministic,
    set_num_threads,
    use_deterministic_algorithms,
)
from ._C._functions import *
from ._creation import as_tensor, from_numpy, frombuffer, tensor
from ._dtypes import *
from ._exchange import from_dlpack, to_dlpack
from ._functional import (  # type: ignore[assignment]
    broadcast_shapes,
    broadcast_tensors,
    compile,
    get_default_device,
    is_complex,
    is_floating_point,
    is_inference,
    is_nonzero,
    is_tensor,
    numel,
    set_printoptions,
)
from ._legacy_tensors import (
    BFloat16Tensor,
    BoolTensor,
    ByteTensor,
    CharTensor,
    DoubleTensor,
    FloatTensor,
    HalfTensor,
    IntTensor,
    LongTensor,
    ShortTensor,
    set_default_tensor_type,
)
from ._tensor import Tensor
from ._types import (
    OutOfMemoryError,
    Size,
    channels_last,
    channels_last_3d,
    contiguous_format,
    device,
    dtype,
    layout,
    memory_format,
    preserve_format,
    strided,
)
from .autograd import enable_grad, inference_mode, no_grad, set_grad_enabled
from .random import (
    Generator,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)

if TYPE_CHECKING:
    from . import (
        backends,
        cuda,
        linalg,
        nn,
        optim,
        return_types,
        serialization,
        storage,
        testing,
        utils,
    )
    from ._alias import alias_torch
    from ._fingerprint import fingerprint
    from .serialization import load, save

__version__ = "0.1.0"
newaxis = None

# Loaded on first use, which keeps `import andon` quick.
_LAZY_MODULES = (
    "_utils backends cuda linalg nn optim return_types serialization storage testing utils"
)
_LAZY_NAMES = {
    "alias_torch": "_alias",
    "fingerprint": "_fingerprint",
    "load": "serialization",
    "save": "serialization",
}


def __getattr__(name: str) -> Any:
    from importlib import import_module

    from ._missing import missing_attribute

    if name in _LAZY_MODULES.split():
        return import_module(f".{name}", __name__)
    home = "storage" if name.endswith("Storage") else _LAZY_NAMES.get(name)
    value = getattr(import_module(f".{home}", __name__), name, None) if home else None
    if value is None:
        raise missing_attribute(__name__, name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY_MODULES.split(), *_LAZY_NAMES})
