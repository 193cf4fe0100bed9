"""Checks every row of a bundle against its study, before any workspace is touched."""

import io
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from PIL import Image

from disbench.storage.exchange.bundles import layout
from disbench.storage.exchange.bundles.checks import Frozen
from disbench.storage.exchange.bundles.layout import EVALUATIONS, MATRICES, SCORES
from disbench.storage.exchange.bundles.reading import (
    MAX_PART_BYTES,
    Bundle,
    check_sizes,
    parse_json,
    require,
)
from disbench.storage.index.study_view import final_metrics
from disbench.storage.workspace.packs import EXCERPTS, PACKED
from disbench.storage.workspace.results import CURVES, PICTURES, WEIGHTS, length_of

MAX_PIXELS = 4_000_000  # of a sheet of pictures


def check_rows(bundle: Bundle, study: Frozen) -> None:
    members = {each.run_id: each for each in study.members}
    metrics = {each.variant: each for each in final_metrics(study.definition)}
    done = {run_id for run_id, result in study.results.items() if result.status == "done"}

    def check_final(run_id: str, variant: str) -> None:
        metric = metrics.get(variant.partition("-")[0])
        require(
            run_id in done and metric and metric.for_group(members[run_id].peer_group) == variant,
            f"run {run_id} has a score that its status or its study rules out",
        )

    for name in (SCORES, EVALUATIONS, MATRICES, *PACKED):
        size = layout.PACKED_AT_ONCE if name in PACKED else layout.RUNS_AT_ONCE
        for rows in bundle.parts(name, layout.in_parts(members, size)):
            _check_table(name, rows)
            for row in _distinct(rows, "run_id", "variant").to_pylist() if name == SCORES else ():
                check_final(**row)
            if name == EVALUATIONS:
                for row in _distinct(rows, "run_id", "variant", "step").to_pylist():
                    step, length = row.pop("step"), length_of(members[row["run_id"]].settings)
                    require(0 <= step <= length, f"run {row['run_id']} has no step {step}")
                    if step == length:
                        check_final(**row)
    for part, name in layout.EXTRAS.items():
        for run_id, content in bundle.run_files(part):
            require(run_id in study.results, f"{part}.parquet names a run that has no result")
            _check_run_file(name, run_id, content)


def _distinct(rows: pa.Table, *columns: str) -> pa.Table:
    return rows.group_by(list(columns), use_threads=False).aggregate([])


def _check_table(name: str, rows: pa.Table) -> None:
    """What can be checked of a file's rows without the study."""
    optional = ("value", "reason", *layout.RUN_COLUMNS)
    for key in (key for key in rows.column_names if key not in optional):
        require(not rows[key].null_count, f"the column {key} of {name} has an empty cell")
    if name == CURVES:  # those of a diverged run may end in NaN
        require(not pc.any(pc.equal(rows["term"], "step")).as_py(), "a loss term is called step")
        require(
            len(_distinct(rows, "run_id", "term", "step")) == len(rows), f"{name} has a row twice"
        )
    elif name in (PICTURES, EXCERPTS):
        is_sound = _is_sheet if name == PICTURES else _is_excerpt
        require(all(map(is_sound, rows.to_pylist())), f"a row of {name} is not of the right shape")
    else:
        _check_scores(name, rows)


def _check_scores(name: str, rows: pa.Table) -> None:
    is_matrix = name == MATRICES
    values = pc.list_flatten(rows["entries"], recursive=True) if is_matrix else rows["value"]
    is_finite = pc.all(pc.is_finite(values), min_count=0).as_py()
    require(is_finite, f"{name} holds a value that is not finite")
    kinds = set(pc.unique(rows["representation"]).to_pylist())
    require(kinds <= {"mean", "sampled"}, f"{name} names an unknown representation")
    key = ("run_id", "step", "variant", "representation", "metric", "name")
    keys = _distinct(rows, *(each for each in key if each in rows.column_names))
    require(len(keys) == len(rows), f"{name} has a row twice")
    if is_matrix:
        widths = pc.list_value_length(pc.list_flatten(rows["entries"]))
        of_matrix = pa.table({"matrix": pc.list_parent_indices(rows["entries"]), "width": widths})
        shapes = _distinct(of_matrix, "matrix", "width")
        is_even = len(shapes) == len(pc.unique(shapes["matrix"])) and not widths.null_count
        require(is_even, "the rows of a matrix differ in length")


def _is_sheet(row: dict[str, Any]) -> bool:
    rows, columns = len(row["row_labels"]), row["columns"]
    # A PNG's header has the width and the height at these places.
    width, height = (int.from_bytes(row["png"][start : start + 4]) for start in (16, 20))
    if not 0 < width * height <= MAX_PIXELS or min(rows, columns) < 1 or None in row["row_labels"]:
        return False
    try:
        with Image.open(io.BytesIO(row["png"]), formats=["PNG"]) as image:
            image.load()
            return image.mode in ("L", "RGB") and height % rows == width % columns == 0
    except (OSError, SyntaxError, ValueError):
        return False


def _is_excerpt(row: dict[str, Any]) -> bool:
    names, columns = row["names"], row["columns"]
    return (
        all(None not in row[key] for key in row if key != "run_id")
        and len(set(names)) == len(names) == len(columns)
        and all(re.fullmatch(r"(mean|logvar|prior)_\d{1,6}|(?!mean_)[a-z_]+", n) for n in names)
        and len(set(map(len, columns))) == 1
        and len(row["factor_names"]) == len(row["factor_entropies"])
    )


def _check_run_file(name: str, run_id: str, content: bytes | None) -> None:
    """A run's weights or table. Jobs read them as numbers, and refuse what does not fit."""
    what = f"the {name} of run {run_id}"
    require(content, f"{what} is empty")
    file = pq.ParquetFile(pa.BufferReader(content))
    check_sizes(what, file.metadata)
    values = file.metadata.num_rows * file.metadata.num_columns
    needed = {"name", "dtype", "shape", "data"} if name == WEIGHTS else {"mean_0", "split"}
    header = parse_json((file.schema_arrow.metadata or {}).get(b"disbench", b"{}"))
    is_ours = isinstance(header, dict) and header.get("format_version") == 1
    require(is_ours and needed <= set(file.schema_arrow.names), f"{what} is not one")
    require(8 * values <= MAX_PART_BYTES, f"{what} is over the limit of {MAX_PART_BYTES:,} bytes")
