from disbench.reports.content import Source
from disbench.reports.render.queries import query
from support.studies import rows, run_inline


def test_queries_select_the_rows_that_a_block_shows(workspace, each_database):
    methods = {"beta_vae": {"beta": 1}, "dip_vae_i": {"lambda_od": 1}}
    for name in ("first", "second"):  # they share their runs
        run_inline(workspace, name=name, methods=methods, seeds=1, metrics=["mig", "gaussian_tc"])
    columns = "run_id, dataset, method, representation, metric, value"
    stored = rows(workspace, f"SELECT {columns} FROM results WHERE study = 'first'")
    run_id, dataset, *_ = stored[0]

    def select(study, source):
        sql = query([study] if study else [], source)
        return sorted(rows(workspace, f"SELECT {columns} FROM ({sql}) AS shown"))

    assert select("first", Source()) == sorted(stored)
    hostile = "x') OR ('%s' = '%s\\"
    narrow = select("first", Source([dataset, hostile], ["mig", hostile], ["beta_vae"]))
    assert narrow
    assert narrow == sorted(row for row in stored if (row[2], row[4]) == ("beta_vae", "mig"))
    assert select("x' OR '' = '", Source()) == []
    assert select("", Source(run_ids=[run_id])) == sorted(r for r in stored if r[0] == run_id)
    assert select("first", Source(rows="evaluations")) == sorted(stored)
    of_run = Source(run_ids=[run_id], rows="evaluations")
    assert rows(workspace, f"SELECT DISTINCT step FROM ({query([], of_run)}) AS shown") == [(6,)]
    runs = rows(workspace, query(["first"], Source(methods=["dip_vae_i"], rows="runs")))
    assert [(run[2], run[-1]) for run in runs] == [("dip_vae_i", "done")]


def test_a_block_without_rows_or_without_an_owner_has_no_query():
    assert query(["study"], Source(rows=None)) == query([], Source(["dataset"])) == ""
