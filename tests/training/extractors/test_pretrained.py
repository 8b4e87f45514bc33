"""Each library's models against that library's own preprocessing."""

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

from lookalike.errors import TrainingError
from lookalike_training.extractors.loading import load_extractor
from lookalike_training.recipes import MOBILENET

VIT = transformers.ViTConfig(
    image_size=32, patch_size=8, hidden_size=16, num_hidden_layers=1, num_attention_heads=2
)


def photo(size):
    return np.random.default_rng(0).integers(0, 256, (size, size, 3), np.uint8)


def save(network, folder):
    network.save_pretrained(folder)
    processor = transformers.ViTImageProcessor(
        size={"height": 32, "width": 32}, image_mean=[0.1, 0.2, 0.3], image_std=[0.5, 0.6, 0.7]
    )
    processor.save_pretrained(folder)
    return processor


@pytest.mark.parametrize("name", [MOBILENET, MOBILENET.removeprefix("timm/")])
def test_timm(name):
    network = timm.create_model(f"hf-hub:{MOBILENET}", pretrained=True, num_classes=0).eval()
    config = timm.data.resolve_model_data_config(network) | {"crop_pct": 1}
    wanted = network(timm.data.create_transform(**config)(Image.fromarray(photo(224)))[None])
    extractor = load_extractor(name, stages=True)
    features = extractor(torch.from_numpy(photo(224))[None])
    assert features.shape[1] > extractor.embedding_width == 1280
    torch.testing.assert_close(features[:, :1280], wanted, atol=1e-4, rtol=1e-4)


def test_a_classifier_in_a_folder_gives_its_own_embedding_not_a_random_pooler(tmp_path):
    network = transformers.ViTForImageClassification(VIT).eval()
    processor = save(network, tmp_path)
    wanted = network.vit(**processor(photo(32), return_tensors="pt")).last_hidden_state[:, 0]
    extractor = load_extractor(str(tmp_path))
    torch.testing.assert_close(extractor(torch.from_numpy(photo(32))[None]), wanted)
    assert extractor.read_text(["a hat"]) is None


def test_missing_weights_are_never_made_up(tmp_path):
    network = transformers.ViTModel(VIT)
    network.config.num_hidden_layers = 2
    save(network, tmp_path)
    with pytest.raises(TrainingError, match="lacks some of its weights"):
        load_extractor(str(tmp_path))


def test_unknown_names_and_empty_folders_are_named(tmp_path):
    for name in ("mobilenot", str(tmp_path), str(tmp_path / "absent")):
        with pytest.raises(TrainingError, match="cannot load the image model"):
            load_extractor(name)
