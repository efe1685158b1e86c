"""What the schema files say about an op."""

from collections import defaultdict
from pathlib import Path

from codegen.schema import load_families

FAMILIES = load_families(Path(__file__).parents[3] / "src/andon/ops")
OVERLOADS = defaultdict(list)
for family in FAMILIES:
    for overload in family.ops:
        OVERLOADS[overload.name].append(overload)


def some_have(name, variant):
    return any(variant in op.variants for op in OVERLOADS.get(name, []))


def all_have(name, variant):
    return all(variant in op.variants for op in OVERLOADS[name])


def aliases_of(name):
    return sorted(
        alias
        for alias, ops in OVERLOADS.items()
        if alias != name and any(op.target == name for op in ops)
    )
