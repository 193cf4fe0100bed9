"""Figures of single runs, in a report and from `disbench show`."""

import io
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageSequence
from typer.testing import CliRunner

from disbench.cli import app
from disbench.reports import run_facts
from disbench.reports.figures.run_figures import animation, mosaic
from disbench.reports.run_page import write_run_page
from disbench.reports.sections import example_runs
from disbench.reports.study import Study
from disbench.storage.errors import StorageError
from disbench.storage.index.run_details import RunDetails, RunFiles, StoredScore
from disbench.storage.workspace.arrays import Sheet
from disbench.storage.workspace.folder import Workspace
from disbench.studies.launch import launch
from support.reports import data, drawn, make_results
from support.studies import Inline, rows, run_inline, tiny_plan


def steps(latents):
    """Traversals whose tiles have one grey each, which rises with the step."""
    greys = np.arange(9, dtype=np.uint8) * 25
    tiles = np.broadcast_to(greys[:, None, None, None], (latents, 9, 16, 16, 1))
    return Sheet(tiles, [f"z{latent}" for latent in range(latents)])


class Files(RunFiles):
    def curves(self, run_id):
        return pd.DataFrame({"step": [1, 2], "$own_term": [2.0, 1.0]})

    def pictures(self, run_id):
        return {"traversals": steps(10)} if int(run_id, 16) % 2 else {}


def test_a_mosaic_keeps_every_pixel():
    tiles = np.random.default_rng(0).integers(0, 255, (2, 3, 4, 5, 3), np.uint8)
    image = mosaic(tiles)
    assert image.shape == (9, 17, 3)
    assert (image[5:, 6:11] == tiles[1, 1]).all()
    assert (image[4] == 255).all()


def test_an_animation_goes_there_and_back():
    gif = Image.open(io.BytesIO(animation({"": steps(1)})))
    greys = [frame.convert("L").getpixel((36, 46)) for frame in ImageSequence.Iterator(gif)]
    assert greys == pytest.approx([25 * step for step in [*range(9), *range(7, 0, -1)]], abs=3)


def test_examples_are_the_best_median_and_worst():
    results = make_results(methods=("<script>$_",), strengths=3, scores=("sap", "mig"))
    assert not list(example_runs.blocks(Study(replace(results, imported=True))))
    shown = drawn(example_runs.blocks(Study(replace(results, files=Files()))))
    mig = results.scores.query("metric == 'mig' and representation == 'mean'").set_index("run_id")
    chosen, values = data(shown, "example_runs"), mig["value"]
    assert list(values[chosen["run_id"]]) == [values.max(), values.median(), values.min()]
    assert list(chosen["rank"]) == ["best", "median", "worst"]
    assert all(run_id in shown[1].caption for run_id in chosen["run_id"])
    assert shown[1].gif.startswith(b"GIF")


def test_the_page_of_a_run_with_nothing_but_scores(tmp_path):
    scores = [
        StoredScore("mig", "mean", 0.25, None, "a", 1, {"bins": 10}),
        StoredScore("mig", "mean", None, "no factor varies", "b", 1, {"bins": 20}),
    ]
    run = RunDetails("ab", "d", "<script>m", None, None, None, "done", None, [], {}, scores, [])
    page = write_run_page(run, RunFiles(), tmp_path).read_text()
    for text in ("No curves", "No pictures", "No matrix", "bins = 10", "no factor varies; bins"):
        assert text in page
    assert "<script>m" not in page
    diverged = replace(run, status="diverged", diverged_step=1200, failures=["out of memory"])
    first, second = run_facts.remarks(diverged)
    assert "diverged at step 1,200" in first
    assert "out of memory (for its log, run: disbench logs ab)" in second


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    workspace = Workspace.locate(tmp_path_factory.mktemp("show"))
    run_inline(workspace, seeds=1, metrics={"mig": {"num_train": 100}})
    launch(tiny_plan(name="later", seeds=[7]), workspace, Inline(hold=True), True)
    return workspace


def show(workspace, *arguments):
    command = ["show", *map(str, arguments), "--workspace", str(workspace.root)]
    return CliRunner().invoke(app, command, catch_exceptions=False).stdout


@pytest.mark.slow
def test_show_gives_scores_and_figures_without_torch(trained):
    query = "SELECT run_id, value FROM results WHERE representation = 'mean' AND metric = 'mig'"
    run_id, mig = rows(trained, query)[0]
    program = (
        "import sys; from disbench.cli import app; app(standalone_mode=False); "
        "assert 'torch' not in sys.modules"
    )
    arguments = ["show", run_id[:8], "--json", "--workspace", trained.root]
    shown = json.loads(subprocess.check_output([sys.executable, "-P", "-c", program, *arguments]))
    assert (shown["run_id"], shown["studies"], shown["missing"]) == (run_id, ["tiny"], [])
    assert (shown["scores"][0]["metric"], shown["scores"][0]["value"]) == ("mig", mig)
    folder = trained.root / "reports/_runs" / run_id
    assert shown["page"] == str(folder / "index.html")
    figures = {path.stem for path in folder.glob("figures/*.png")}
    assert figures == {"curves", "reconstructions", "samples", "traversals", "plane", "matrices"}


def test_show_says_what_a_planned_run_lacks(trained, tmp_path):
    run_id = rows(trained, "SELECT run_id FROM runs WHERE seed = 7")[0][0]
    text = show(trained, run_id, "--out", tmp_path)
    assert "seed 7: planned" in text
    assert "Not stored: curves, pictures, matrices." in text
    assert ["training.steps", "6"] in [line.split() for line in text.splitlines()]
    assert text.endswith(f"{tmp_path / 'index.html'}\n")
    with pytest.raises(StorageError, match="show --out"):
        show(trained, run_id, "--out", tmp_path / "index.html")


@pytest.mark.parametrize(("prefix", "message"), [("", "more than one"), ("%", "no run id")])
def test_show_needs_one_run(trained, prefix, message):
    with pytest.raises(StorageError, match=message):
        show(trained, prefix)
