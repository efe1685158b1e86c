"""What a script needs to learn that it runs alone. There are no process groups."""

from typing import Any, NoReturn

from .._missing import explain_missing_names, missing_feature


def is_available() -> bool:
    return False


def is_initialized() -> bool:
    return False


# Scripts import these two by name at the top, and call them only under a launcher.


def init_process_group(*args: Any, **kwargs: Any) -> NoReturn:
    raise missing_feature("andon.distributed.init_process_group")


def destroy_process_group(group: Any = None) -> NoReturn:
    raise missing_feature("andon.distributed.destroy_process_group")


explain_missing_names(__name__)
