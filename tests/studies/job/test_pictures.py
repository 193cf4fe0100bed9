import numpy as np
import pytest
import torch

from disbench.storage.workspace.arrays import Sheet, read_pictures, read_tensors, write_pictures
from disbench.storage.workspace.results import PICTURES, WEIGHTS, read_result
from disbench.studies.identity import restore_run
from support.studies import run_inline


@pytest.mark.parametrize("channels", [1, 3])
def test_sheets_come_back_as_written(tmp_path, channels):
    tiles = np.random.default_rng(0).integers(256, size=(2, 3, 5, 4, channels), dtype=np.uint8)
    write_pictures(tmp_path / "p.parquet", {"name": Sheet(tiles, ["a", "b"])})
    sheet = read_pictures(tmp_path / "p.parquet")["name"]
    assert sheet.row_labels == ["a", "b"] and np.array_equal(sheet.tiles, tiles)


def test_a_job_stores_what_the_published_model_draws(workspace):
    run_inline(workspace, methods={"beta_vae": {"beta": 1}}, seeds=1)
    (folder,) = workspace.runs.glob("*/*")
    sheets = read_pictures(folder / PICTURES)
    run = restore_run(read_result(workspace, folder.name).run.settings)
    model = run.trained_model((1, 8, 8), read_tensors(folder / WEIGHTS)[0])

    def drawn(latents):
        return model.decoder(latents).sigmoid().permute(0, 2, 3, 1).numpy() * 255

    images, reconstructions = sheets["reconstructions"].tiles
    means = model.encode(torch.tensor(images).permute(0, 3, 1, 2) / 255)[0]
    np.testing.assert_allclose(reconstructions, drawn(means), atol=0.51)
    top_right = drawn(torch.tensor([[2.0, -2.0]]))[0]
    np.testing.assert_allclose(sheets["plane"].tiles[0, -1], top_right, atol=0.51)
    assert sheets["traversals"].tiles.shape == (2, 9, 8, 8, 1)
