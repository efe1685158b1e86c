"""From picture files to the tensors that the network expects."""

import gzip
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch.utils.data import Dataset

FASHION_CLASSES = "T-shirt trousers pullover dress coat sandal shirt sneaker bag boot"

#: A picture, as a file or as its pixels, and the number of its class.
Sample = tuple[Path | np.ndarray, int]


class Pictures(Dataset):
    """Squares cut from the middle, or with `augments` from anywhere and mirrored half of the time."""

    def __init__(self, samples: Sequence[Sample], config: dict[str, Any], augments: bool = False):
        settings = config["pretrained_cfg"]
        self.samples, self.augments = samples, augments
        self.size, self.share = settings["input_size"][-1], settings["crop_pct"]
        self.mean = torch.tensor(settings["mean"]).view(3, 1, 1)
        self.std = torch.tensor(settings["std"]).view(3, 1, 1)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        source, label = self.samples[index]
        with Image.open(source) if isinstance(source, Path) else Image.fromarray(source) as file:
            picture = ImageOps.exif_transpose(file).convert("RGB")
        across, down, coin = torch.rand(3).tolist() if self.augments else (0.5, 0.5, 1)
        side = self.share * min(picture.size)
        left, top = across * (picture.width - side), down * (picture.height - side)
        box = (left, top, left + side, top + side)
        picture = picture.resize((self.size, self.size), Image.Resampling.BICUBIC, box)
        pixels = torch.from_numpy(np.array(ImageOps.mirror(picture) if coin < 0.5 else picture))
        return (pixels.permute(2, 0, 1) / 255 - self.mean) / self.std, label


def read_folder(folder: Path) -> tuple[list[Sample], list[str]]:
    """The pictures under each subfolder, whose name is their class."""
    classes = sorted(path.name for path in folder.iterdir() if path.is_dir())
    samples: list[Sample] = [
        (path, label)
        for label, name in enumerate(classes)
        for path in sorted((folder / name).rglob("*"))
        if path.suffix.lower() in (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".webp")
    ]
    return samples, classes


def read_fashion_mnist(folder: Path) -> tuple[list[Sample], list[str]]:
    def read(name: str, header_bytes: int) -> np.ndarray:
        data = gzip.decompress((folder / f"train-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header_bytes)

    pictures, labels = read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8).tolist()
    return list(zip(pictures, labels, strict=True)), FASHION_CLASSES.split()
