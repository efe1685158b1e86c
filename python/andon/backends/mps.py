"""Apple's GPUs, which scripts probe for. andon has no back end for them."""


def is_available() -> bool:
    return False


def is_built() -> bool:
    return False
