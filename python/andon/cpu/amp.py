"""`andon.amp` with the device fixed."""

from .._dtypes import bfloat16
from ..amp._per_device import classes_for

autocast, GradScaler = classes_for("cpu", bfloat16)
