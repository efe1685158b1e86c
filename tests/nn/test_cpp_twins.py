"""Each layer has a C++ twin with the same bits. The table is tests/cpp/twins/twins_test.cpp.

Its rows are nearly Python as they stand, so both languages run the very same settings.
"""

import copy
import re
import subprocess
from functools import partial
from pathlib import Path

import pytest

import andon
from andon import nn

PROGRAM = Path(andon._C.__file__).parents[2] / "tests/cpp/twins_test"
STAGES = [
    "initial state",
    *(f"{step} {part}" for step in ("first", "clone's", "eval") for part in ("outputs", "grads")),
    "final state",
    "next random number",
]
LAYERS = {name: value for name, value in vars(nn.modules).items() if isinstance(value, type)}


class Options:
    """Records the arguments of an options class, and its setters as keywords."""

    def __init__(self, *args):
        self.args, self.kwargs = args, {}

    def __getattr__(self, name):
        def setter(value):
            self.kwargs[name] = value
            return self

        return setter


def construct(make, *given):
    if not given or not isinstance(given[-1], Options):
        return make(*given)
    *first, options = given
    if options.args in [("none",), ("sum",)]:
        return make(reduction=options.args[0])
    return make(*first, *options.args, **options.kwargs)


class Twin:
    """A Python layer under the names of the C++ methods."""

    def __init__(self, layer):
        self.forward = self.forward_with_packed_input = layer
        self.log_prob = getattr(layer, "log_prob", None)

    def forward_with_indices(self, input):
        self.forward.return_indices = True
        return self.forward(input)


def noise(sizes, seed=0):
    return andon.randn(sizes, generator=andon.Generator().manual_seed(seed))


NAMES = {
    **{name: partial(construct, layer) for name, layer in LAYERS.items()},
    "Embedding_from_pretrained": partial(construct, nn.Embedding.from_pretrained),
    "EmbeddingBag_from_pretrained": partial(construct, nn.EmbeddingBag.from_pretrained),
    "WeightNorm": lambda layer, dim=0: nn.utils.weight_norm(layer, dim=dim),
    "SpectralNorm": partial(construct, nn.utils.spectral_norm),
    "pack_padded_sequence": nn.utils.rnn.pack_padded_sequence,
    "std_make_tuple": lambda *parts: parts,
    "Options": Options,
    "Sizes": tuple,
    "Factors": tuple,
    "tensor": andon.tensor,
    "true": True,
    "false": False,
    "nullopt": None,
    "noise": noise,
    "rows": partial(noise, (5, 4)),
    "series": partial(noise, (2, 4, 9)),
    "image": partial(noise, (2, 4, 7, 6)),
    "volume": partial(noise, (2, 4, 5, 4, 6)),
    "steps": partial(noise, (5, 3, 4)),
    "weights": lambda: andon.tensor([0.5, 1.0, 2.0, 3.0]),
    "classes": lambda: andon.tensor([0, 3, 1, 1, 2]),
    "signs": lambda: andon.tensor([1.0, -1.0, -1.0, 1.0, 1.0]),
    "causal": lambda: nn.Transformer.generate_square_subsequent_mask(5),
    "padding": lambda: noise((3, 5)) > 0.5,
    "cityblock": lambda a, b: (a - b).abs().sum(1),
}


def evaluate(source, **names):
    source = re.sub(r"\w+Options\b", "Options", source).replace("::", "_")
    source = re.sub(r"\bk([A-Z]\w+)", lambda match: repr(match[1].lower()), source)
    return eval(source.replace("{", "(").replace("}", ",)"), NAMES | names)


def tensors_in(result):
    if isinstance(result, nn.utils.rnn.PackedSequence):
        return [result.data]
    if hasattr(result, "loss"):
        return [result.output]
    if isinstance(result, tuple):
        return [tensor for part in result for tensor in tensors_in(part)]
    return [result]


def step(layer, call):
    leaves = {}

    def learned(input):
        leaf = leaves[andon.fingerprint(input)] = input.clone().requires_grad_()
        return leaf.clone()

    layer.zero_grad()
    outputs = tensors_in(evaluate(call, m=Twin(layer), X=learned))
    for output in outputs:
        if output.requires_grad:
            output.backward(noise(output.shape, 9), retain_graph=True)
    learners = [*(leaves[key] for key in sorted(leaves)), *layer.parameters()]
    grads = [tensor.grad for tensor in learners if tensor.grad is not None]
    assert all(tensor.isfinite().all() for tensor in outputs + grads), call
    return andon.fingerprint(outputs), andon.fingerprint(grads)


def fingerprints(source, call):
    andon.manual_seed(1)
    layer = evaluate(source)
    found = [andon.fingerprint(layer), *step(layer, call)]
    if hasattr(layer, "weight_v"):
        # A weight that was computed for the last call cannot be copied with its history.
        layer.weight = layer.weight.detach()
    clone = copy.deepcopy(layer)
    found += [*step(clone, call), *step(clone.eval(), call)]
    return [*found, andon.fingerprint(clone), andon.fingerprint([andon.rand(1)])]


@pytest.fixture(scope="module")
def table():
    lines = subprocess.check_output([PROGRAM], text=True).splitlines()
    return [line.split("\t")[1:] for line in lines if line.startswith("twin\t")]


@pytest.mark.filterwarnings("ignore:.*(weight_norm|enable_nested_tensor)")
def test_each_twin_has_the_bits_of_its_layer(table):
    mismatches = []
    for source, call, *expected in table:
        stages = zip(STAGES, fingerprints(source, call), expected, strict=True)
        if differing := [stage for stage, ours, theirs in stages if ours != theirs]:
            mismatches.append(f"{source}, {call}: {', '.join(differing)}")
    assert not mismatches, "\n".join(mismatches)


def test_every_layer_has_a_twin(table):
    bases = {*nn.modules.container.__all__, "Module", "RNNBase", "RNNCellBase"}
    # With one process it is the plain batch norm, and LibTorch has no such class.
    python_only = {"SyncBatchNorm"}
    covered = {re.match(r"\w+", source)[0] for source, *_ in table}
    assert covered == (LAYERS.keys() - bases - python_only) | {"WeightNorm", "SpectralNorm"}
