"""The stored rows of results_wide always equal a plain pivot of `results`."""

import random
from collections import defaultdict

import pytest

from disbench.storage.index.collector import open_index
from disbench.storage.index.database import connect, database_url
from disbench.storage.workspace import records
from support.made_up import MadeUp

KEY = """study run_id dataset method strength seed latent_dim prior grouping_coefficient axes
    representation""".split()  # noqa: SIM905


def table(db, query):
    return [dict(row) for row in db.exec_driver_sql(query).mappings()]


def wide_rows(db):
    rows = table(db, "SELECT * FROM results_wide")
    return {
        repr([row.pop(name) for name in KEY]): {n: v for n, v in row.items() if v is not None}
        for row in rows
    }


def pivot(db):
    terms, rows = defaultdict(dict), {}
    for row in table(db, "SELECT * FROM loss_terms"):
        terms[row["run_id"]]["train_" + row["term"]] = row["value"]
    for row in table(db, "SELECT * FROM results"):
        values = rows.setdefault(repr([row[name] for name in KEY]), dict(terms[row["run_id"]]))
        if row["value"] is not None:
            values[row["metric"]] = row["value"]
    return rows


def one_event(made, index, draw):
    def some(items):
        return draw.sample(sorted(items), draw.randint(1, len(items)))

    studies = [row["study"] for row in table(index.db, "SELECT study FROM study_heads ORDER BY 1")]
    event = draw.choice(["revise"] * 3 + ["publish", "score", "score"] * 3 + [*"DRX"])
    if event == "revise" or not studies:
        metrics = [draw.choice(["mig1", "mig2"]), *some({"own", "udr", "elbo"})]
        shown = {"dataset": draw.choice("ddde"), "axes": {"width": draw.choice([1, 1, 1, 2])}}
        study, seeds = draw.choice("ab"), range(draw.randint(0, 1), draw.randint(3, 4))
        index.decide(made.revision(study, seeds, some(metrics), **shown))
    elif event == "publish":
        for seed in some(range(4)):
            made.publish(seed, {"loss": draw.random(), draw.choice(["kl", "tc"]): draw.random()})
    elif event == "score" and made.attempts:
        for _ in range(draw.randint(1, 2)):
            made.score(some(made.attempts), some({"mig1", "mig2", "own", "udr", "elbo"}), draw)
    elif event == "D" and made.attempts:
        index.decide(made.discard(studies[0], draw.choice(sorted(made.attempts))))
    elif event == "R" and "c" not in studies:
        index.decide(records.Rename(study=studies[0], new_name="c", moves={}))
    elif event == "X":
        index.decide(records.Removal(study=studies[-1]))


@pytest.mark.parametrize("seed", range(2))
def test_after_any_events(workspace, each_database, seed):
    made, draw, seen = MadeUp(workspace), random.Random(f"{each_database} {seed}"), set()
    with open_index(workspace) as index:
        for _ in range(40):
            one_event(made, index, draw)
            index.collect()
            expected = pivot(index.db)
            assert wide_rows(index.db) == expected
            seen.update(*expected.values())
    with open_index(workspace, rebuild=True) as index:
        assert wide_rows(index.db) == pivot(index.db)
    assert seen >= {"mig", "train_loss"}


def test_a_new_column_waits_for_a_long_query_and_nothing_else_does(workspace, postgres):
    made, draw = MadeUp(workspace), random.Random(0)
    with open_index(workspace) as index:
        index.decide(made.revision("a", range(2), ["mig1", "own"]))
        with connect(database_url(workspace), read_only=True) as reader:
            reader.exec_driver_sql("DECLARE slow CURSOR FOR SELECT * FROM results_wide")
            for seed in range(2):
                made.publish(seed, {"loss": 1.0, f"new_{seed}": 2.0})
                made.score([seed], ["mig1", "own"], draw, undefined=0)
                index.collect()
            assert [set(row) - {"train_loss"} for row in wide_rows(index.db).values()] == [
                {"mig"}
            ] * 4
            index.db.commit()
        index.collect()
        assert wide_rows(index.db) == pivot(index.db)
        assert set().union(*pivot(index.db).values()) > {
            "own's 5% \\",
            "train_new_0",
            "train_new_1",
        }


def test_matrix_entries_name_the_factors_of_the_chosen_variant(workspace, each_database):
    made, draw = MadeUp(workspace), random.Random(0)
    with open_index(workspace) as index:
        index.decide(made.revision("a", range(2), ["mig1"]))
        made.publish(0, {}, factor_names=["shape", 'é "x"', "y"])
        made.publish(1, {}, factor_names=[])
        made.score([0, 1], ["mig1", "mig2"], draw)
        index.collect()
        found = index.db.exec_driver_sql(
            "SELECT seed, latent, factor_index, factor, value FROM matrix_entries "
            "WHERE representation = 'mean' AND name = 'information' ORDER BY 1, 2, 3"
        )
        assert found.all() == [
            (seed, latent, place, names[place], value)
            for seed, names in enumerate([["shape", 'é "x"', "y"], [f"factor_{i}" for i in "012"]])
            for latent, row in enumerate(made.MATRIX)
            for place, value in enumerate(row)
        ]
