"""ResNet-18. Attribute names are those of the published weights."""

import json
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

RESNET18 = "timm/resnet18.a1_in1k"


class Block(nn.Module):
    """Two 3×3 convolutions, added to their input. A block that widens also halves the picture."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        change = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)))))
        return F.relu(self.downsample(x) + change)


class ResNet18(nn.Module):
    """Gives class scores for each normalised 3×H×W image."""

    def __init__(self, classes: int = 1000) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128), Block(128, 128))
        self.layer3 = nn.Sequential(Block(128, 256), Block(256, 256))
        self.layer4 = nn.Sequential(Block(256, 512), Block(512, 512))
        self.fc = nn.Linear(512, classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, stride=2, padding=1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean((2, 3)))


def load_pretrained(source: str = RESNET18) -> tuple[ResNet18, dict[str, Any]]:
    """The model and its config.json, from a folder or else by its name on the Hugging Face hub."""
    if Path(source).is_dir():
        config_file, weights = Path(source, "config.json"), Path(source, "model.safetensors")
        if not weights.exists():
            weights = Path(source, "pytorch_model.bin")
    else:
        from huggingface_hub import hf_hub_download

        config_file = Path(hf_hub_download(source, "config.json"))
        weights = Path(hf_hub_download(source, "model.safetensors"))
    config = json.loads(config_file.read_text(encoding="utf-8"))
    if config.get("architecture") != "resnet18":
        raise ValueError(f"expected the architecture resnet18, got {config.get('architecture')}")
    model = ResNet18(config["num_classes"])
    model.load_state_dict(torch.load(weights))
    return model.eval(), config


def save_pretrained(model: ResNet18, config: dict[str, Any], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    (folder / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8")
