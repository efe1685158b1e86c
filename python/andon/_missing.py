"""The error for a name that andon lacks."""


def missing_attribute(module_name: str, name: str) -> AttributeError:
    public = module_name.replace("andon", "torch", 1)
    return AttributeError(f"andon does not provide {public}.{name}")
