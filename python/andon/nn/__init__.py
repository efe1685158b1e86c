"""Modules, layers and losses."""

from . import functional as functional
from . import init as init
from . import utils as utils
from .modules import *  # noqa: F403
from .parameter import Buffer as Buffer
from .parameter import Parameter as Parameter
