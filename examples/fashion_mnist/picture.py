"""Draws the loss curve and some predictions."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

CLASSES = [
    "T-shirt",
    "trousers",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle boot",
]
ROWS, COLUMNS = 4, 6
BLUE, RED, GREY = "#2563eb", "#dc2626", "#374151"


def draw_losses(axes: Axes, losses: list[float]) -> None:
    steps = np.arange(1, len(losses) + 1)
    window = max(2, len(losses) // 30)
    means = [np.mean(losses[max(0, step - window) : step]) for step in steps]
    axes.plot(steps, losses, color=BLUE, alpha=0.25, linewidth=0.8, label="each step")
    axes.plot(steps, means, color=BLUE, linewidth=2, label=f"mean of the last {window}")
    axes.set(
        xlabel="step", ylabel="cross-entropy", xlim=(0, len(losses)), ylim=(0, losses[0] * 1.1)
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    axes.legend(frameon=False)


def draw(
    path: Path,
    losses: list[float],
    images: np.ndarray,
    labels: list[int],
    predictions: list[int],
    accuracy: float,
) -> None:
    figure = Figure(figsize=(12, 5), layout="constrained")
    left, right = figure.subfigures(1, 2, wspace=0.04)
    left.suptitle("Training loss", fontweight="bold")
    draw_losses(left.subplots(), losses)

    right.suptitle(f"Predictions: {accuracy:.1%} of test images right", fontweight="bold")
    for i, axes in enumerate(right.subplots(ROWS, COLUMNS).flat):
        axes.set_axis_off()
        if i < len(images):
            axes.imshow(images[i, 0], cmap="gray_r", vmin=0, vmax=255)
            is_right = predictions[i] == labels[i]
            title = CLASSES[predictions[i]] + ("" if is_right else f"\n(is {CLASSES[labels[i]]})")
            axes.set_title(title, fontsize=9, color=GREY if is_right else RED)
    figure.savefig(path, dpi=120)
