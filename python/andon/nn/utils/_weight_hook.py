"""The older way to compute a weight from other parameters: a hook that runs before `forward`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from andon import Tensor
from andon.nn.parameter import Parameter

if TYPE_CHECKING:
    from andon.nn import Module


class WeightHook:
    """Keeps the plain attribute `name` of its module up to date."""

    name: str
    #: What the names of the members that take the weight's place end in.
    suffixes: tuple[str, ...]

    def compute_weight(self, module: Module) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module))

    def members(self, module: Module) -> list[Tensor]:
        return [getattr(module, self.name + suffix) for suffix in self.suffixes]

    def remove(self, module: Module) -> None:
        """Makes the present weight a parameter again."""
        weight = self.compute_weight(module).detach()
        for suffix in ("", *self.suffixes):
            delattr(module, self.name + suffix)
        module.register_parameter(self.name, Parameter(weight))

    @classmethod
    def find(cls, module: Module, name: str) -> dict[int, Self]:
        hooks = module._forward_pre_hooks.items()
        return {key: hook for key, hook in hooks if isinstance(hook, cls) and hook.name == name}

    @classmethod
    def weight_to_replace(cls, module: Module, name: str) -> Parameter:
        if cls.find(module, name):
            raise RuntimeError(f"{cls.__name__}: '{name}' of {module._get_name()} has it already")
        weight = module._parameters.get(name)
        if weight is None:
            error = ValueError if hasattr(module, name) else AttributeError
            raise error(f"{cls.__name__}: {module._get_name()} has no parameter '{name}'")
        return weight

    @classmethod
    def uninstall(cls, module: Module, name: str) -> None:
        found = cls.find(module, name)
        if not found:
            raise ValueError(f"{cls.__name__} of '{name}' not found in {module._get_name()}")
        for key, hook in found.items():
            hook.remove(module)
            del module._forward_pre_hooks[key]
