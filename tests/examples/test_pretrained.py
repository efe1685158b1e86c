"""The GPT-2 and ResNet examples. The slow tests fetch real weights from the Hugging Face hub."""

import json
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import andon

EXAMPLES = Path(__file__).parents[2] / "examples"
# "The lighthouse keeper opened the door and saw"
PROMPT = [464, 46371, 28356, 4721, 262, 3420, 290, 2497]


def definitions(example, lib):
    """What the example's model.py defines when `torch` means `lib`."""
    aliases = {"torch": lib, "torch.nn": lib.nn, "torch.nn.functional": lib.nn.functional}
    with mock.patch.dict(sys.modules, aliases):
        return runpy.run_path(str(EXAMPLES / example / "model.py"))


def run(script, *arguments):
    command = [sys.executable, "-m", "andon", "run", EXAMPLES / script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def distilgpt2():
    return definitions("gpt2", andon)["load_pretrained"]()


@andon.no_grad()
def test_the_cache_changes_no_logits():
    gpt2 = definitions("gpt2", andon)
    andon.manual_seed(0)
    model, tokens = gpt2["GPT2"](50, 16, 16, 2, 2), andon.randint(50, (2, 9))
    caches = [gpt2["Cache"](9) for _ in model.h]
    steps = [model(part, caches) for part in tokens.split([4, 1, 3, 1], 1)]
    andon.testing.assert_close(andon.cat(steps, 1), model(tokens), atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match="room for 9 tokens, got 10"):
        model(tokens[:, :1], caches)


@pytest.mark.slow
def test_distilgpt2_matches_pytorch(torch, distilgpt2):
    def logits_and_tokens(lib, model):
        prompt = lib.tensor([PROMPT])
        with lib.no_grad():
            return model(prompt).numpy(), [token.item() for token in model.generate(prompt, 50)]

    logits, tokens = logits_and_tokens(andon, distilgpt2)
    reference = definitions("gpt2", torch)["load_pretrained"]()
    expected_logits, expected_tokens = logits_and_tokens(torch, reference)
    np.testing.assert_allclose(logits, expected_logits, atol=1e-3, rtol=0)
    assert tokens == expected_tokens


@pytest.mark.slow
@pytest.mark.parity
@andon.no_grad()
def test_a_prompt_has_the_same_bits_alone_and_in_a_batch(distilgpt2):
    cache = definitions("gpt2", andon)["Cache"]

    def logits(prompts):
        """Those of the prompt, and of one step with the cache."""
        caches = [cache(len(PROMPT) + 1) for _ in distilgpt2.h]
        return andon.cat([distilgpt2(part, caches) for part in (prompts, prompts[:, :1])], 1)

    batch = andon.tensor([PROMPT[shift:] + PROMPT[:shift] for shift in range(5)])
    assert andon.equal(logits(batch[3:4]), logits(batch)[3:4])


@pytest.mark.slow
@pytest.mark.parity
def test_generate_continues_the_prompt():
    result = run("gpt2/generate.py", "The United States of", "--tokens", 1, "--temperature", 0)
    assert result.stdout == "The United States of America\n", result.stderr


@pytest.mark.slow
def test_resnet18_matches_pytorch(torch):
    def logits(lib):
        model, _ = definitions("resnet", lib)["load_pretrained"]()
        with lib.no_grad():
            return model(lib.from_numpy(pictures)).numpy()

    pictures = np.random.default_rng(0).standard_normal((2, 3, 224, 224), np.float32)
    np.testing.assert_allclose(logits(andon), logits(torch), atol=1e-3, rtol=0)


@pytest.mark.slow
@pytest.mark.parity
def test_resnet18_learns_a_folder_of_pictures(tmp_path):
    from PIL import Image

    rng = np.random.default_rng(0)
    for name, shape in (("columns", (1, 12, 3)), ("rows", (12, 1, 3))):
        (tmp_path / "pictures" / name).mkdir(parents=True)
        for number in range(10):
            stripes = Image.fromarray(rng.integers(256, size=shape, dtype=np.uint8))
            stripes.resize((50, 40)).save(tmp_path / f"pictures/{name}/{number}.png")
    places = ["--pictures", tmp_path / "pictures", "--output", tmp_path / "model"]
    result = run("resnet/finetune.py", *places, "--size", 33, "--batch-size", 8, "--epochs", 4)
    assert "100.00% of 4" in result.stdout, result.stdout + result.stderr
    config = json.loads((tmp_path / "model/config.json").read_text())
    assert config["label_names"] == ["columns", "rows"]

    picture = tmp_path / "pictures/rows/0.png"
    result = run("resnet/classify.py", picture, "--model", tmp_path / "model")
    assert result.stdout.splitlines()[1].endswith("rows"), result.stderr
