"""disbench.write_report, on imported tables."""

import pandas as pd
import pytest

import disbench
from disbench.reports import report
from disbench.reports.sections import overview, run_table, summary
from disbench.storage.workspace.folder import Workspace
from support.importing import import_table

HEADER = "dataset,method,strength,seed,metric,value,study\n"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    workspace = Workspace.locate(tmp_path_factory.mktemp("compared") / "workspace")
    for name, values in (("a", (0.1, 0.2)), ("b", (0.7, 0.8))):
        rows = (
            f"faces,vae,1,0,mig,{value},{arm}\n" for arm, value in zip("xy", values, strict=True)
        )
        import_table(workspace, HEADER + "".join(rows), name)
    return workspace


def test_two_tables_with_one_method_stay_apart_and_the_queries_find_their_rows(
    workspace, monkeypatch
):
    monkeypatch.setattr(report, "COMPARISON_SECTIONS", (overview, summary, run_table))  # no figures
    page = disbench.write_report("a", "b", workspace=workspace.root)
    assert page == workspace.root / "reports/_compared/a+b/index.html"
    runs = pd.read_csv(page.parent / "tables/runs.csv")
    assert runs[["study", "method", "mig"]].to_numpy().tolist() == [
        ["a", "vae (a, study = x)", 0.1],
        ["a", "vae (a, study = y)", 0.2],
        ["b", "vae (b, study = x)", 0.7],
        ["b", "vae (b, study = y)", 0.8],
    ]
    *_, last, _ = (page.parent / "queries.sql").read_text().split(";")
    found = disbench.query(last, workspace.root)
    assert set(zip(found["study"], found["value"], strict=True)) == {
        *zip(runs["study"], runs["mig"], strict=True)
    }


@pytest.mark.parametrize(
    ("studies", "message"),
    [
        ([], "1 to 12 studies, not 0"),
        (["a", "b", "a"], "a is given twice"),
        (["a", "c"], "has no study 'c'"),
        ([["a", "b"]], "Give each as a name or a file"),
    ],
)
def test_what_cannot_be_compared_is_refused(workspace, studies, message):
    with pytest.raises(disbench.StorageError, match=message):
        disbench.write_report(*studies, workspace=workspace.root)
