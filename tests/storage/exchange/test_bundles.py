import json
import logging
import shutil
import zipfile
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from disbench.api import sharing
from disbench.api.run import load_run
from disbench.api.sharing import export_bundle, import_bundle
from disbench.api.stored import collect
from disbench.api.tidying import deletion
from disbench.benchmark.datasets.catalog import data_folder
from disbench.benchmark.errors import InputError
from disbench.reports.shown_runs import shown_runs
from disbench.storage.errors import StorageError
from disbench.storage.exchange.bundles.plugins import note_plugins
from disbench.storage.index.collector import reading
from disbench.storage.index.study_results import load_results
from disbench.storage.workspace import received
from disbench.storage.workspace.definition import PluginUse
from disbench.storage.workspace.folder import Workspace
from disbench.studies.dispatch.driver import Driver
from disbench.studies.dispatch.remaining import remaining_work
from disbench.studies.launch import launch
from disbench.studies.planning.planner import plan_study
from disbench.studies.planning.study_file import load_study
from support.bundles import HALF, copy_of, edit_cell, edit_manifest, origins, sql_rows
from support.plugins import using, write_example
from support.searches import search_inline
from support.studies import Inline, Killed, all_files, kill_at, rows, run_inline, tiny_plan


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    """(workspace, bundle) for the seeds 0 and 1, and for the seed 2."""
    folder, made = tmp_path_factory.mktemp("halves"), []
    for name, seeds in (("a", [0, 1]), ("b.zip", [2])):
        workspace = Workspace.locate(folder / f"workspace-{name}")
        run_inline(workspace, seeds=seeds, **HALF)
        made.append((workspace, export_bundle("tiny", folder / name, workspace=workspace.root)))
    return made


@pytest.fixture
def bundle(halves, tmp_path):
    return Path(shutil.copytree(halves[0][1], tmp_path / "bundle"))


def take(bundle, workspace, **options):
    return import_bundle(bundle, workspace=workspace.root, **options)


def stored_files(workspace):
    return {path: each for path, each in all_files(workspace).items() if "sqlite" not in path.name}


def what_a_report_reads(workspace):
    with reading(workspace) as db:
        results = load_results(workspace, db, "tiny")
    files, shown = results.files, shown_runs(results)
    curves = {run_id: files.curves(run_id) for run_id in results.runs["run_id"]}
    read = {
        "runs": results.runs.drop(columns="origin").to_csv(),
        "curves": {key: each.to_csv() for key, each in curves.items() if each is not None},
        "pictures": {r: files.pictures(r)["traversals"].tiles.tobytes() for r in shown.pictured},
        "excerpts": {
            r: (files.excerpt(r).to_csv(), files.excerpt(r).attrs) for r in shown.excerpted
        },
    }
    assert all(read.values())
    stated = ("description", "axes", "settings", "citations", "libraries", "claims", "declarations")
    return read | {name: getattr(results, name) for name in stated}


def test_an_import_gives_the_same_rows_and_a_second_adds_nothing(halves, workspace, each_database):
    sender, bundle = halves[0]
    take(bundle, workspace)
    found, files = sql_rows(workspace), stored_files(workspace)
    take(bundle, workspace)
    assert stored_files(workspace) == files
    collect(workspace, rebuild=True)
    assert sql_rows(workspace) == found
    assert all(found.values()) and all(origins(workspace).values())
    if each_database == "sqlite":
        assert found == sql_rows(sender)
        assert what_a_report_reads(workspace) == what_a_report_reads(sender)


def test_pandas_and_duckdb_read_a_bundle(halves):
    sender, bundle = halves[0]
    query = "SELECT run_id, method, seed, representation, metric, value FROM {}"
    found = duckdb.sql(query.format(f"'{bundle}/scores.parquet'")).fetchall()
    assert sorted(found) == sorted(map(tuple, rows(sender, query.format("results"))))
    assert len(pd.read_parquet(bundle / "runs.parquet")) == 7
    assert str(sender.root.parent) not in (bundle / "manifest.json").read_text()


def test_two_halves_that_exchange_bundles_agree(halves, tmp_path):
    (a, from_a), (b, from_b) = halves
    a, b = copy_of(a, tmp_path / "a"), copy_of(b, tmp_path / "b")
    take(from_b, a)
    take(from_a, b)
    # Both have run the encoder that needs no seed.
    but = ("origin", "job_id", "attempt_id")
    assert sql_rows(a, but) == sql_rows(b, but)
    assert what_a_report_reads(a) == what_a_report_reads(b)
    whole = tiny_plan(seeds=3, **HALF)
    groups = rows(a, "SELECT run_id, peer_group FROM study_runs WHERE revision = 2")
    assert dict(groups) == {run.run_id: run.peer_group for run in whole.runs}

    before = origins(b)
    take(export_bundle("tiny", tmp_path / "merged", workspace=a.root), b)
    assert origins(b) == before
    third = Workspace.locate(tmp_path / "third")
    take(tmp_path / "merged", third)
    assert len(set(origins(third).values())) == 2
    assert what_a_report_reads(third) == what_a_report_reads(a)

    written = plan_study(load_study(str(a.root / "studies" / "tiny.yaml")), data_folder())
    assert {run.run_id for run in written.runs} == {run.run_id for run in whole.runs}
    assert written.definition.evaluate == whole.definition.evaluate


def test_the_users_own_file_keeps_imported_runs_and_trains_only_new_ones(halves, workspace, caplog):
    take(halves[0][1], workspace)
    before = origins(workspace)
    with caplog.at_level(logging.INFO):
        _, specs = run_inline(workspace, **HALF | {"seeds": [5], "encoders": []})
    assert {run.seed for spec in specs for run in spec.runs} == {5}
    assert "keeps 7 of its runs that came in a bundle" in caplog.text
    assert len(rows(workspace, "SELECT DISTINCT run_id FROM results")) == 9
    assert origins(workspace).items() > before.items()
    with pytest.raises(InputError, match=r"would drop them.*training\.steps.*name=NEW"):
        run_inline(workspace, **HALF | {"training": {"steps": 7}})


def test_a_new_metric_needs_training_unless_the_tables_came(halves, workspace, tmp_path):
    sender, bundle = halves[0]
    more = HALF | {"metrics": HALF["metrics"] | {"sap_continuous": {"num_train": 100}}}
    take(bundle, workspace)
    run_id = rows(workspace, "SELECT run_id FROM runs WHERE method = 'beta_vae'")[0][0]
    work = remaining_work(tiny_plan(**more), workspace)
    assert work.retrained == 7
    assert "their bundle left out" in work.notes[0] and run_id in work.notes[0]
    with pytest.raises(StorageError, match="export --with"):
        load_run(run_id, workspace=workspace.root).representation()

    retrained = copy_of(workspace, tmp_path / "retrained")
    run_inline(retrained, **more)
    found = sql_rows(retrained)
    collect(retrained, rebuild=True)
    assert sql_rows(retrained) == found and not any(origins(retrained).values())

    parts = "weights,representations"
    take(export_bundle("tiny", tmp_path / "full", include=parts, workspace=sender.root), workspace)
    status, specs = run_inline(workspace, **more)
    assert specs and not any(spec.trains for spec in specs) and not status.failures
    assert all(origins(workspace).values())
    assert len(rows(workspace, "SELECT DISTINCT run_id FROM results WHERE metric LIKE 'sap%'")) == 7
    assert load_run(run_id, workspace=workspace.root).encoder


def test_the_local_run_stays_and_the_disagreement_is_told(halves, bundle, tmp_path, capsys):
    workspace = copy_of(halves[0][0], tmp_path / "own")
    before = sql_rows(workspace, but=())
    edit_cell(bundle, "scores.parquet", "value", lambda value: value + 0.25)
    take(bundle, workspace)
    assert sql_rows(workspace, but=()) == before
    told = capsys.readouterr().err
    assert "Nothing is new" in told and "mig: 1 of" in told and "by up to 0.25" in told


def test_another_clash_is_refused_with_the_remedy(halves, bundle, tmp_path):
    workspace = copy_of(halves[1][0], tmp_path / "own")
    files = stored_files(workspace)
    edit_manifest(bundle, lambda manifest: manifest["definition"].update(keep=["optimizer"]))
    with pytest.raises(StorageError, match=r"in keep\..*--study NAME"):
        take(bundle, workspace)
    assert stored_files(workspace) == files
    assert take(bundle, workspace, study="theirs") == "theirs"


def _flip(bundle):
    content = bytearray((bundle / "curves.parquet").read_bytes())
    content[len(content) // 2] ^= 1
    (bundle / "curves.parquet").write_bytes(content)


def _link(bundle):
    (bundle / "runs.parquet").rename(bundle.parent / "outside")
    (bundle / "runs.parquet").symlink_to(bundle.parent / "outside")


def _in_manifest(**changes):
    return lambda bundle: edit_manifest(bundle, lambda manifest: manifest.update(changes))


def _in_study(**changes):
    return lambda bundle: edit_manifest(bundle, lambda each: each["definition"].update(changes))


def _in_cell(*cell):
    return lambda bundle: edit_cell(bundle, *cell)


PLUGIN = PluginUse(kind="method", name="m", version=1, fingerprint="f", source="s", installed=False)
DAMAGE = {
    "checksum of curves": _flip,
    "is a link": _link,
    "scores.parquet is missing": lambda bundle: (bundle / "scores.parquet").unlink(),
    "JSON cannot be read": lambda bundle: (bundle / "manifest.json").write_text("[" * 10_000),
    "Upgrade": _in_manifest(format_version=2),
    "cannot name a study": _in_manifest(study="../out"),
    "no file of a bundle": _in_manifest(files={"../x": {"size": 1, "sha256": ""}}),
    "plug-in is named": _in_study(plugins=[PLUGIN.model_dump() | {"name": "../../m"}]),
    "NUL": _in_study(axes=["\0"]),
    "do not match its settings": _in_cell("runs.parquet", "seed", 9),
    "not a run's": _in_cell("runs.parquet", "settings", "{}"),
    "impossible value": _in_cell("runs.parquet", "latent_dim", 2**40),
    "not finite": _in_cell("scores.parquet", "value", float("inf")),
    "over the limit": _in_cell("scores.parquet", "reason", "x" * 20_000),
    "rules out": _in_cell("scores.parquet", "variant", "other"),
    "not there": _in_cell("curves.parquet", "run_id", "0"),
    "has no step": _in_cell("evaluations.parquet", "step", 99),
    "differ in length": _in_cell("matrices.parquet", "entries", [[1.0], [1.0, 2.0]]),
    "right shape": _in_cell("pictures.parquet", "png", b"not a picture"),
}


@pytest.mark.parametrize("problem", DAMAGE)
def test_a_damaged_bundle_changes_nothing(halves, bundle, problem):
    workspace = halves[1][0]
    files = stored_files(workspace)
    DAMAGE[problem](bundle)
    with pytest.raises(StorageError, match=problem):
        take(bundle, workspace)
    assert stored_files(workspace) == files


def test_zips(bundle, workspace, tmp_path):
    def zipped(top, further):
        with zipfile.ZipFile(tmp_path / "b.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in (
                {top + p.name: p.read_bytes() for p in bundle.iterdir()} | further
            ).items():
                archive.writestr(name, content)
        return tmp_path / "b.zip"

    with pytest.raises(StorageError, match="points outside"):
        take(zipped("", {"../x": b""}), workspace)
    with pytest.raises(StorageError, match="times its size"):
        take(zipped("", {"scores.parquet": bytes(5_000_000)}), workspace)
    assert not workspace.root.exists()
    take(zipped("My bundle/", {"__MACOSX/My bundle/._manifest.json": b"\0"}), workspace)
    take(zipped("top\\", {}), workspace)
    assert len(origins(workspace)) == 7


@pytest.mark.parametrize(("step", "runs"), [("commit", 4), ("finish_import", 10)])
def test_a_killed_import_leaves_all_or_nothing(halves, tmp_path, step, runs):
    workspace = copy_of(halves[1][0], tmp_path / "own")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        kill_at(patch, received, step, 1)
        take(halves[0][1], workspace)
    assert len(rows(workspace, "SELECT DISTINCT run_id FROM results")) == runs


def test_a_plugins_results_need_no_code_and_are_not_pooled_with_other_code(tmp_path):
    a, b, c = (Workspace.locate(tmp_path / name) for name in "abc")
    study = using(write_example(tmp_path, "warm_up")) | {"seeds": 1}
    run_inline(a, **study)
    take(export_bundle("tiny", tmp_path / "out", workspace=a.root), b)
    assert not [*b.root.rglob("*.py"), *(tmp_path / "out").glob("*.py")]
    status, _ = run_inline(b, seeds=1)
    assert status.counts["done"] == 4 and not status.failures

    other = using(write_example(tmp_path, "warm_up", {"self.beta": "2 * self.beta"}))
    with pytest.raises(InputError, match="code that made the imported results"):
        run_inline(b, **study | other)
    launch(tiny_plan(**study | other), c, Inline(), retry=True)
    with pytest.raises(StorageError, match="other code"):
        take(tmp_path / "out", c, study="theirs")


def test_other_images_of_a_plugin_dataset_are_not_pooled(workspace):
    note_plugins(workspace, workspace, [], {"bars": "one"})
    with pytest.raises(StorageError, match="other images"):
        note_plugins(workspace, workspace, [], {"bars": "two"})


def test_a_search_travels(workspace, tmp_path):
    sender = Workspace.locate(tmp_path / "sender")
    search_inline(sender)
    take(export_bundle("tiny", tmp_path / "out", workspace=sender.root), workspace)
    assert sql_rows(workspace) == sql_rows(sender)
    target = Inline()
    assert search_inline(workspace, target=target).search.winners and not target.specs


def test_a_deleted_import_stays_away_and_can_be_imported_again(halves, workspace):
    take(halves[0][1], workspace)
    found = sql_rows(workspace)
    deletion(workspace, "tiny").carry_out()
    collect(workspace, rebuild=True)
    assert not origins(workspace) and not received.pack_keys(workspace)
    take(halves[0][1], workspace)
    collect(workspace, rebuild=True)
    assert sql_rows(workspace) == found


def test_a_shipped_bundle_is_found_by_name(halves, workspace, tmp_path, monkeypatch):
    export_bundle("tiny", tmp_path / "paper.zip", pictures=False, workspace=halves[0][0].root)
    monkeypatch.setattr(sharing, "shipped_studies", lambda: {"paper": tmp_path / "paper.yaml"})
    assert take("paper", workspace) == "tiny"
    with zipfile.ZipFile(tmp_path / "paper.zip") as archive:
        assert pd.read_parquet(archive.open("pictures.parquet")).empty
        (origin,) = json.load(archive.open("manifest.json"))["origins"].values()
    assert origin["commands"][-1].endswith("--no-pictures")
    with pytest.raises(InputError, match="paper"):
        take("papre", workspace)


def test_export_replaces_only_a_bundle(halves, bundle, tmp_path):
    export_bundle("tiny", bundle, workspace=halves[1][0].root)
    assert len(pd.read_parquet(bundle / "runs.parquet")) == 4
    with pytest.raises(StorageError, match="other than a bundle"):
        export_bundle("tiny", tmp_path, workspace=halves[1][0].root)


def test_diverged_and_unfinished_runs_travel_and_udr_waits_for_all_seeds(tmp_path):
    study = {"methods": {"beta_vae": {"beta": [1, 1e39]}}, "metrics": {"udr": {"num_train": 100}}}
    a, b = (Workspace.locate(tmp_path / name) for name in "ab")
    run_inline(a, **study, seeds=[0, 1])
    with pytest.raises(Killed), pytest.MonkeyPatch.context() as patch:
        kill_at(patch, Driver, "advance", 1)
        run_inline(a, **study, seeds=[0, 1], name="unfinished", training={"steps": 9})
    take(export_bundle("unfinished", tmp_path / "none", workspace=a.root), b)
    take(export_bundle("tiny", tmp_path / "c", include="representations", workspace=a.root), b)
    statuses = "SELECT run_id, status, diverged_step FROM runs ORDER BY 1"
    assert rows(b, statuses) == rows(a, statuses)
    assert {row[1] for row in rows(b, statuses)} == {"done", "diverged", "planned"}
    scores = "SELECT run_id, metric, value FROM results ORDER BY 1, 2"
    assert rows(b, scores) == rows(a, scores) != []

    status, specs = run_inline(b, **study, seeds=[2])
    assert {run.seed for spec in specs if spec.trains for run in spec.runs} == {2}
    assert not status.failures
    assert len(rows(b, "SELECT DISTINCT run_id FROM results")) == 3
