# saved_tensors.cpp

class CheckpointError(RuntimeError): ...

def _push_saved_tensors_hooks(
    pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor], /
) -> None: ...
def _pop_saved_tensors_hooks() -> None: ...
def _checkpoint(
    function: Callable[[list[Tensor]], Sequence[Tensor | None]],
    inputs: Sequence[Tensor],
    *,
    use_reentrant: bool,
    preserve_rng_state: bool,
    early_stop: bool,
    check_determinism: bool,
    debug: bool,
) -> list[Tensor | None]: ...
