"""Tiny models made from a configuration. Nothing is downloaded."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from disbench.benchmark.encoders.huggingface import HuggingFace
from disbench.benchmark.encoders.weights import weights_hash
from disbench.benchmark.errors import InputError
from support.studies import rows, run_inline

transformers = pytest.importorskip("transformers")
SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 4}
MEAN, DEVIATION = [0.1, 0.2, 0.3], [0.5, 0.6, 0.7]
GREY = torch.rand(3, 1, 8, 8, generator=torch.Generator().manual_seed(0))
PREPARED = (GREY - torch.tensor(MEAN).view(3, 1, 1)) / torch.tensor(DEVIATION).view(3, 1, 1)


def save(model, folder):
    model.eval().save_pretrained(folder)
    preprocessing = {"image_mean": MEAN, "image_std": DEVIATION, "size": {"shortest_edge": 8}}
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return folder


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def codes(folder, **settings):
    return HuggingFace(model=folder, **settings).load((1, 8, 8), 0).eval()(GREY)


@pytest.fixture
def dino(tmp_path):
    model = transformers.Dinov2Model(transformers.Dinov2Config(**SIZES, image_size=8))
    return model, save(model, tmp_path / "dino")


def test_it_gives_what_the_model_gives_for_normalised_images(dino):
    model, folder = dino
    output = model(PREPARED)
    torch.testing.assert_close(codes(folder), output.pooler_output)
    torch.testing.assert_close(codes(folder, pooling="mean"), output.last_hidden_state.mean(1))
    assert not torch.allclose(codes(folder, image_size=16), output.pooler_output)


def test_a_pooler_that_the_files_lack_is_not_used(tmp_path):
    config = transformers.ViTConfig(**SIZES, intermediate_size=8, image_size=8)
    classifier = transformers.ViTForImageClassification(config)
    folder = save(classifier, tmp_path)
    torch.testing.assert_close(codes(folder), classifier.vit(PREPARED).last_hidden_state[:, 0])


def test_other_missing_weights_are_refused(dino):
    edit_config(dino[1], num_hidden_layers=2)
    with pytest.raises(InputError, match="would be left random"):
        codes(dino[1])


def test_no_code_that_a_model_names_is_run(dino):
    model, folder = dino
    (folder / "own.py").write_text("raise SystemExit")
    edit_config(folder, auto_map={"AutoModel": "own.Model"}, attn_implementation="no such kind")
    torch.testing.assert_close(codes(folder), model(PREPARED).pooler_output)
    edit_config(folder, model_type="own")
    with pytest.raises(InputError, match="never run"):
        codes(folder)


def test_pickled_weights_are_refused(dino):
    (dino[1] / "model.safetensors").rename(dino[1] / "pytorch_model.bin")
    with pytest.raises(InputError, match="Pickled weights"):
        HuggingFace(model=dino[1]).find_weights(dino[1], Path())


def test_a_size_that_would_drop_pixels_is_refused(dino):
    with pytest.raises(InputError, match="such as 12"):
        HuggingFace(model=dino[1], image_size=10).check((1, 8, 8))


def test_only_the_files_that_decide_the_codes_are_hashed(dino, tmp_path):
    encoder, copy = HuggingFace(model=dino[1]), shutil.copytree(dino[1], tmp_path / "copy")
    (copy / "README.md").write_text("About it.")
    assert weights_hash(encoder, copy) == weights_hash(encoder, dino[1])
    (copy / "preprocessor_config.json").write_text("{}")
    assert weights_hash(encoder, copy) != weights_hash(encoder, dino[1])


def test_a_masked_autoencoder_sees_every_patch(tmp_path):
    config = transformers.ViTMAEConfig(**SIZES, intermediate_size=8, image_size=8)
    model = transformers.ViTMAEModel(config)
    folder = save(model, tmp_path)
    model.config.mask_ratio = 0.0
    torch.testing.assert_close(codes(folder), model(PREPARED).last_hidden_state[:, 0])


def test_only_its_own_attempts_record_the_version_of_transformers(dino, workspace):
    encoders = ["true_factors", {"huggingface": {"model": str(dino[1])}}]
    run_inline(workspace, methods=[], encoders=encoders)
    query = "SELECT method, libraries ->> 'transformers' FROM runs JOIN attempts USING (attempt_id)"
    versions = {"huggingface": transformers.__version__, "true_factors": None}
    assert dict(rows(workspace, query)) == versions
