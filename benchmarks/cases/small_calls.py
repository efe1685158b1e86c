import torch

TITLE = "Small calls from Python"

a, b = torch.randn(2, 3), torch.randn(2, 3)
square = torch.randn(4, 4)
rows = torch.tensor([0, 2])
weight = torch.randn(2, 3, requires_grad=True)
linear = torch.nn.Linear(4, 4)
subclassed = a.as_subclass(type("Subclass", (torch.Tensor,), {}))

STATEMENTS = [
    "a + b",
    "a * 2",
    "subclassed + b",
    "a.view(3, 2)",
    "a[1]",
    "a[:, 1:]",
    "square[rows]",
    "a.sum()",
    "torch.relu(a)",
    "torch.zeros(2, 3)",
    "torch.cat([a, b])",
    "square @ square",
    "linear(square)",
    "(weight * a + b).tanh().sum().backward()",
]
CASES = {f"`{statement}`": statement for statement in STATEMENTS}
