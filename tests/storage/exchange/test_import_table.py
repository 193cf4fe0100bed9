import json

import numpy as np
import pandas as pd
import pytest

from disbench.cli.answers import Format, write_answer
from disbench.storage.errors import StorageError
from disbench.storage.index.sql import run_query
from support.importing import import_table, select

KEY = "dataset,method,strength,seed"


@pytest.mark.parametrize(
    "text",
    [
        f"{KEY},mig,own\nd,m,0.5,0,0.25,\nd,m,0.5,1,NaN,3\n",
        "My results\n\nDataset;Method;Strength;Seed;MIG;own\nd;m;0,5;0;0,25;\nd;m;0,5;1;#N/A;3\n",
        f",{KEY},metric,value\n0,d,m,.5,0.0,MIG,.25\n1,d,m,.5,1,mig,\n2,d,m,0.50,1,own,3\n",
        f"{KEY},metric,value,representation\nd,m,.5,0,mig,.25,Mean\nd,m,.5,0,mig,.25,\n"
        "d,m,.5,1,mig,NA,mean\nd,m,.5,1,own,3,mean\n".replace(",", "\t"),
    ],
)
def test_layouts(workspace, text):
    import_table(workspace, text)
    assert select(workspace, "strength, seed, representation, metric, value, reason") == [
        (0.5, 0, "mean", "mig", 0.25, None),
        (0.5, 1, "mean", "mig", None, "the imported value is NaN or empty"),
        (0.5, 1, "mean", "own", 3, None),
    ]


def test_parquet_with_narrow_floats_and_an_index(workspace, tmp_path):
    frame = pd.DataFrame(
        {"dataset": pd.Categorical(["d"] * 2), "method": "m", "strength": np.float32(0.1)},
        index=[5, 3],
    ).assign(seed=[0, 1], sap=[0.5, np.inf], lr=np.float32([0.1, 1.125]))
    frame.to_parquet(tmp_path / "t.parquet")
    import_table(workspace, tmp_path / "t.parquet")
    assert select(workspace, "strength, seed, metric, value, reason") == [
        (0.1, 0, "sap", 0.5, None),
        (0.1, 1, "sap", None, "the imported value is infinite"),
    ]
    assert [json.loads(axes)["lr"] for (axes,) in select(workspace, "axes")] == [0.1, 1.125]


def test_further_columns(workspace):
    text = f"{KEY},latent_dim,norm,heads,run_id,mig\n" + "".join(
        f"d,m,1,0,{row},r{number},0.{number}\n"
        for number, row in enumerate(["8,none,1", "8,none,2", "8,batch,1", "16,none,1"])
    )
    with pytest.raises(StorageError, match=r"two values of heads.*line 2.*line 3.*--axes"):
        import_table(workspace, text)
    assert import_table(workspace, text, axes=["Heads"]).runs == 4
    [(latent_dim, axes)] = select(workspace, "latent_dim, axes", "value = 0.1")
    assert (latent_dim, json.loads(axes)) == (
        8,
        {"heads": 2, "model.latent_dim": 8, "norm": "none"},
    )


def test_a_column_that_changes_with_every_seed_must_be_explained(workspace):
    text = f"{KEY},host,mig\nd,m,1,0,a,0.1\nd,m,1,1,b,0.2\n"
    with pytest.raises(StorageError, match="host changes with every seed"):
        import_table(workspace, text)
    assert import_table(workspace, text, ignore=["host"]).axes == []


def test_strength_and_seed_may_be_left_out(workspace):
    change = import_table(workspace, "dataset,method,mig\nd,pca,0.1\nd,PCA,0.2\n")
    assert select(workspace, "DISTINCT strength, seed") == [(None, 0)]
    assert any("PCA, pca look alike" in note for note in change.notes)


@pytest.mark.parametrize("output", [Format.csv, Format.parquet])
@pytest.mark.parametrize("view", ["results", "results_wide"])
def test_our_own_exports_import(workspace, tmp_path, capfdbinary, each_database, view, output):
    text = f"{KEY},latent_dim,model.width,representation,mig,elbo\n" + (
        "d,=m,,0,10,64,mean,0.1,-5.125\nd,=m,,0,10,64,sampled,0.2,\nd,=m,,0,10,128,mean,1e-9,-7\n"
    )
    import_table(workspace, text)
    write_answer(run_query(workspace, f"SELECT * FROM {view}"), output)
    (tmp_path / "export").write_bytes(capfdbinary.readouterr().out)
    assert import_table(workspace, tmp_path / "export", "copy").axes == ["model.width"]
    columns = "dataset, method, strength, seed, latent_dim, axes, representation, metric, value"
    copy, original = (select(workspace, columns, f"study = '{name}'") for name in ("copy", "old"))
    assert copy == original
    assert len(copy) == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("method,seed,mig\nm,0,1\n", "no column dataset"),
        (f"{KEY},metric\nd,m,1,0,mig\n", "no column value"),
        ("seed,mig,dataset,method\n1,4,.1,d,m\n2,4,.2,d,m\n3,4,.3,d,m\n", "missing column name"),
        ("dataset,method,seed,mig\nd,m,4,0,0.1\ne,m,4,0,0.2\n", "missing column name"),
        (f"{KEY}\nd,m,1,0\n", "no column of scores"),
        (f"{KEY},mig\nd,m,1,0,\n", "holds no score"),
        (f"{KEY},mig\nd,m,1,,0.1\n", "line 2.*seed is empty"),
        (f"{KEY},mig\nd,m,1,0.5,0.1\n", "line 2.*seed is 0.5"),
        (f"{KEY},mig\nd,m,high,0,0.1\n", "strength is 'high'"),
        (f"{KEY},mig\nd,m,inf,0,0.1\n", "strength is 'inf'"),
        (f"{KEY},mig\nd,,1,0,0.1\n", "method is empty"),
        (f"{KEY},mig\nd,m,1,0,12 ± 1\n", "mig is '12 ± 1'"),
        (f"{KEY},own\nd,m,1,0,0.1\nd,m,1,1,oops\n", "line 3.*own is 'oops'"),
        (f"{KEY},mig,MIG\nd,m,1,0,1,1\n", "twice"),
        (f"{KEY},latent_dim,mig\nd,m,1,0,ten,1\n", "latents is 'ten'"),
        ("dataset,method,strength,seeds,mig\nd,m,1,0,1\n", "no column seed, but has 'seeds'"),
        (f"{KEY},mig\nd,m,1,0,0.1\nd,m,1.0,0,0.2\n", "0.1 in .*line 2.*0.2 in .*line 3"),
    ],
)
def test_bad_tables_are_refused(workspace, text, message):
    with pytest.raises(StorageError, match=message):
        import_table(workspace, text)
    assert not workspace.exists()
