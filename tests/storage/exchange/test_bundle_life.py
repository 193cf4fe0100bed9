"""Bundles of imported tables, and what happens to a study between two imports."""

import pytest

from disbench import api
from disbench.api.sharing import export_bundle, import_bundle
from disbench.api.stored import study_statuses
from disbench.api.tidying import cleaning, deletion, renaming
from disbench.cli import running
from disbench.storage.errors import StorageError
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import find_damage
from support.bundles import edit_cell, edit_manifest, origins, sql_rows
from support.importing import evaluation, import_dlib, import_table
from support.studies import Inline, rows, tiny_plan
from support.tidying import A, assert_a_rebuild_agrees, two_studies

TABLE = "dataset,method,strength,seed,mig\n"


def take(bundle, workspace, **options):
    return import_bundle(bundle, workspace=workspace.root, **options)


@pytest.fixture
def sender(tmp_path):
    return Workspace.locate(tmp_path / "sender")


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """The bundles of the study a, without and with its files."""
    folder = tmp_path_factory.mktemp("full")
    root = two_studies(Workspace.locate(folder / "workspace")).root
    return [
        export_bundle("a", folder / name, include=parts, workspace=root)
        for name, parts in (("bare", ""), ("full", "weights,representations"))
    ]


def test_dlibs_results_travel_with_their_variants(sender, workspace, tmp_path):
    bins = {"discretizer.num_bins": "5"}  # the commoner variant comes second
    import_dlib(sender, [evaluation(results={"discrete_mig": float("nan")})])
    import_dlib(sender, [evaluation(seed=seed, config=bins) for seed in (1, 2)])
    bundle = export_bundle("old", tmp_path / "old.zip", workspace=sender.root)
    for _ in range(2):
        take(bundle, workspace)
    assert sql_rows(workspace) == sql_rows(sender)
    assert rows(workspace, "SELECT count(*) FROM revisions") == [(1,)]
    assert len(rows(workspace, "SELECT DISTINCT metric FROM results")) == 2
    assert all(origins(workspace).values())
    assert_a_rebuild_agrees(workspace)


def test_tables_merge_and_the_local_score_stays(sender, workspace, tmp_path, capsys):
    import_table(sender, TABLE + "d,vae,1,0,0.5\nd,vae,1,1,0.75\n")
    import_table(workspace, TABLE + "d,vae,1,0,0.25\n")
    import_table(workspace, TABLE + "other,vae,1,0,0.25\n", study="unlike")
    bundle = export_bundle("old", tmp_path / "old", workspace=sender.root)
    take(bundle, workspace)
    query = "SELECT seed, value, origin IS NULL FROM results WHERE study = 'old' ORDER BY 1"
    assert rows(workspace, query) == [(0, 0.25, True), (1, 0.75, False)]
    assert "mig: 1 of 1, by up to 0.25" in capsys.readouterr().err
    with pytest.raises(StorageError, match=r"in datasets\..*--study NAME"):
        take(bundle, workspace, study="unlike")
    edit_cell(bundle, "runs.parquet", "settings", '{"imported": {"a": [1]}}')
    with pytest.raises(StorageError, match="several values"):
        take(bundle, workspace)


def test_a_refused_import_makes_no_workspace(workspace, tmp_path):
    bundle = export_bundle("a", tmp_path / "a", workspace=two_studies(workspace).root)
    edit_cell(bundle, "curves.parquet", "run_id", "0")
    with pytest.raises(StorageError, match="not there"):
        import_bundle(bundle, workspace=tmp_path / "new" / "workspace")
    assert not (tmp_path / "new").exists()


def test_no_folder_is_named_like_an_archive(tmp_path):
    with pytest.raises(StorageError, match=r"a folder or a \.zip"):
        export_bundle("a", tmp_path / "a.tar.gz")


def test_other_claims_clash_though_no_run_is_new(workspace, tmp_path):
    bundle = export_bundle("b", tmp_path / "b", workspace=two_studies(workspace).root)
    claim = {"name": "n", "paper": "p", "statement": "s", "named": True}
    edit_manifest(bundle, lambda manifest: manifest["definition"].update(claims=[claim]))
    with pytest.raises(StorageError, match="in claims"):
        take(bundle, workspace, study="a")


def test_fewer_metrics_clash_unless_an_earlier_revision_had_them(full, workspace, capsys):
    more = A | {"metrics": A["metrics"] | {"mig": {"num_train": 200}}}
    take(full[1], workspace)
    for name in ("a", "other"):
        api.launch(tiny_plan(**more | {"name": name}), workspace, Inline(), retry=True)
    capsys.readouterr()
    take(full[0], workspace)
    assert "Nothing is new" in capsys.readouterr().err
    with pytest.raises(StorageError, match="in metrics"):
        take(full[0], workspace, study="other")


def test_an_imported_study_is_renamed_cleaned_and_filled_again(full, workspace, each_database):
    def size():
        return rows(workspace, "SELECT coalesce(sum(bytes), 0) FROM runs")[0][0]

    take(full[0], workspace)
    renaming(workspace, "a", "c").carry_out()
    found = sql_rows(workspace)
    for _ in range(2):
        assert size() == 0
        take(full[1], workspace, study="c")
        on_disk = sum(path.stat().st_size for path in workspace.runs.rglob("*.parquet"))
        assert study_statuses(workspace, "c")[0].disk.total > size() == on_disk > 0
        cleaning(workspace, None, ["weights,representations"]).carry_out()
    assert sql_rows(workspace) == found
    assert_a_rebuild_agrees(workspace)


def test_settings_arrive_as_the_same_text(full, workspace, sender):
    take(full[0], workspace)
    query = "SELECT run_id, settings FROM runs ORDER BY 1"
    assert rows(workspace, query) == rows(two_studies(sender), query)


def test_a_bundle_brings_back_the_weights_that_were_dropped(full, workspace):
    cleaning(two_studies(workspace), None, ["weights"]).carry_out()
    take(full[1], workspace)
    assert not any(origins(workspace).values())
    for run_id in origins(workspace):
        result, damage = find_damage(workspace, run_id, checksums=True)
        assert {"checkpoint.parquet", "curves.parquet"} <= result.files.keys() and not damage
        assert result.dropped == ["optimizer.parquet"]
    assert_a_rebuild_agrees(workspace)


def test_a_study_is_not_deleted_while_run_writes_its_report(workspace, monkeypatch):
    monkeypatch.setattr(running, "_plan", lambda *_: tiny_plan(**A))
    monkeypatch.setattr(api, "choose_target", lambda _: Inline())
    monkeypatch.setattr(api, "write_study_report", deletion)
    with pytest.raises(StorageError, match="being run by another command"):
        running.run("a", workspace=two_studies(workspace).root)
