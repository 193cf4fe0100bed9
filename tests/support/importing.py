"""Result files as disentanglement_lib writes them, and imports without the command line."""

import json

from disbench.storage.exchange.importers.dlib.results import read_dlib
from disbench.storage.exchange.importers.storing import store
from disbench.storage.exchange.importers.table import read_score_table
from disbench.storage.index.sql import run_query


def evaluation(metric="mig", results=None, kind="mean", seed=0, train=None, config=None):
    """A None in `train` or `config` removes that key."""
    sections = {
        "train_config": {
            "dataset.name": "'dsprites_full'",
            "model.name": "'beta_vae'",
            "model.model": "@vae()",
            "model.model_num": str(seed),
            "model.random_seed": str(seed),
            "vae.beta": "4.0",
            "encoder.num_latent": "10",
            **(train or {}),
        },
        "postprocess_config": {"postprocess.name": repr(kind), "postprocess.random_seed": "1"},
        "evaluation_config": {"evaluation.name": repr(metric), **(config or {})},
    }
    flat = {
        f"{section}.{key}": value
        for section, values in sections.items()
        for key, value in values.items()
        if value is not None
    }
    results = {"elapsed_time": 1.5, "uuid": "a-b"} | (results or {"discrete_mig": 0.25})
    return flat | {f"evaluation_results.{key}": value for key, value in results.items()}


def import_dlib(workspace, source, study="old", replace=False):
    """`source` is a path, or evaluations."""
    if isinstance(source, list):
        path = workspace.root.with_name("results.json")
        path.write_text(json.dumps(source))
        source = path
    findings = read_dlib(source)
    change = store(workspace, study, findings, [], replace)
    change.notes += findings.notes
    return change


def import_table(workspace, source, study="old", replace=False, **options):
    """`source` is a path, or a file's text."""
    if isinstance(source, str):
        path = workspace.root.with_name("results.csv")
        path.write_text(source)
        source = path
    findings = read_score_table(source, **options)
    change = store(workspace, study, findings, [], replace)
    change.notes += findings.notes
    return change


def select(workspace, columns, where="true", relation="results"):
    rows = run_query(workspace, f"SELECT {columns} FROM {relation} WHERE {where}").rows
    return sorted(map(tuple, rows), key=repr)
