"""Whether what a bundle says could have come from a workspace. Nothing in it is executed."""

import io
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from PIL import Image

from disbench.storage.exchange.bundles import layout
from disbench.storage.exchange.bundles.reading import (
    MAX_PART_BYTES,
    Bundle,
    Unsound,
    check_sizes,
    parse_json,
    require,
)
from disbench.storage.index.study_view import final_metrics
from disbench.storage.text import STUDY_NAME
from disbench.storage.workspace.definition import Definition, Member
from disbench.storage.workspace.files import digest
from disbench.storage.workspace.packs import EXCERPTS
from disbench.storage.workspace.received import ReceivedRun
from disbench.storage.workspace.results import (
    CURVES,
    PICTURES,
    WEIGHTS,
    is_encoder_run,
    length_of,
    run_id_of,
)

MAX_RUNS = 1_000_000
MAX_EVALUATIONS = 100_000  # steps of one run
MAX_NAMES = 1000  # of a run's loss terms, and of its factors
MAX_PIXELS = 4_000_000  # of a sheet of pictures
_MAX_WHOLE = 2**31 - 1
_ID = re.compile(r"[0-9a-f]{20}")
_WORD = re.compile(r"\w[\w.@+-]{0,127}")  # safe in a file's name


@dataclass(frozen=True)
class Frozen:
    """A bundle's study."""

    definition: Definition
    members: list[Member]  # in the study's order
    results: dict[str, ReceivedRun]  # of its finished runs
    plugin_data: dict[str, str]


def read_study(bundle: Bundle) -> Frozen:
    manifest = bundle.manifest
    require(STUDY_NAME.fullmatch(manifest.study), f"{manifest.study!r:.80} cannot name a study")
    for key in manifest.definition.keys() - Definition.model_fields.keys():
        raise Unsound(f"its study has the key {key!r:.80}, so it needs a newer disbench")
    definition = Definition.model_validate(manifest.definition)
    for text in (*manifest.origins, *manifest.plugin_data.values()):
        require(_WORD.fullmatch(text), f"{text!r:.80} is not a name that disbench gives")
    members: dict[int, Member] = {}
    results, size = {}, 0
    for batch in bundle.batches(layout.RUNS):
        size += batch.nbytes
        is_small = len(members) + len(batch) <= MAX_RUNS and size <= MAX_PART_BYTES
        require(is_small, f"it is over the limit of {MAX_RUNS:,} runs, or their settings too long")
        for row in batch.to_pylist():
            row |= {key: parse_json(row[key] or "") for key in layout.JSON_COLUMNS}
            is_new = row["position"] is not None and row["position"] not in members
            require(is_new, "two runs have the same position")
            members[row["position"]] = member = Member.model_validate(row)
            _check_member(member, definition)
            if row["status"] in ("done", "diverged"):
                results[member.run_id] = ReceivedRun.model_validate(row)
                _check_result(results[member.run_id], manifest)
    ordered = [members[position] for position in sorted(members)]
    require(ordered, "it has no runs")
    require(len({each.run_id for each in ordered}) == len(ordered), "it lists a run twice")
    _check_definition(definition, ordered)
    return Frozen(definition, ordered, results, manifest.plugin_data)


def _check_member(run: Member, definition: Definition) -> None:
    settings, who = run.settings, f"run {run.run_id!r:.30}"
    try:
        own = settings["encoder" if is_encoder_run(settings) else "method"]
        strength = None if is_encoder_run(settings) else own[definition.strength_names[run.method]]
        said = (run_id_of(settings), settings["dataset"]["name"], own["name"], settings["seed"])
        wholes = (length_of(settings), run.seed, run.latent_dim or 0, run.stop_at or 0)
        digest([run.axes, run.strength, run.grouping_coefficient])  # refuses infinite numbers
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise Unsound(f"the settings of {who} are not a run's") from None
    require(
        said == (run.run_id, run.dataset, run.method, run.seed) and strength == run.strength,
        f"the id or the columns of {who} do not match its settings",
    )
    require(
        all(0 <= each <= _MAX_WHOLE for each in wholes)
        and _ID.fullmatch(run.peer_group)
        and run.stack_key in definition.stack_sizes
        and run.axes.keys() <= set(definition.axes)
        and not any(isinstance(value, list | dict) for value in run.axes.values()),
        f"{who} has an impossible value",
    )


def _check_result(result: ReceivedRun, manifest: layout.Manifest) -> None:
    require(
        result.origin in manifest.origins
        and _WORD.fullmatch(result.attempt_id)
        and 0 <= (result.diverged_step or 0) <= _MAX_WHOLE
        and max(len(result.terms), len(result.factor_names)) <= MAX_NAMES
        and all(map(math.isfinite, result.terms.values())),
        f"the result of run {result.run_id} has an impossible value",
    )


def _check_definition(definition: Definition, members: list[Member]) -> None:
    require(not definition.imported, "its study is one of imported tables")
    for use in definition.plugins:
        for text in (use.kind, use.name, use.source, use.fingerprint, str(use.version)):
            require(_WORD.fullmatch(text), f"a plug-in is named by {text!r:.80}")
    for metric in final_metrics(definition):
        is_valid = _ID.fullmatch(metric.variant) and 0 <= metric.version <= _MAX_WHOLE
        key = metric.model_dump(include={"name", "version", "settings"})
        # See studies.identity.metric_variant.
        is_valid = is_valid and metric.variant in map(digest, (key, key | {"grouping": "declared"}))
        require(is_valid, f"the id of the metric {metric.name!r:.80} does not match its settings")
    steps = []
    if evaluate := definition.evaluate:
        longest, every = max(length_of(each.settings) for each in members), evaluate.every
        count = len(evaluate.at) + (longest // every if every else 0)
        require(count <= MAX_EVALUATIONS, f"it evaluates at over {MAX_EVALUATIONS:,} steps")
        steps += [*evaluate.at, every or 1]
    if search := definition.search:
        require(search.objectives, "its search has no objective")
        steps += [
            step for each in search.trials for step in (*each.intermediate, each.stop_at or 1)
        ]
    require(all(0 <= step <= _MAX_WHOLE for step in steps), "its study has an impossible step")
    groups = defaultdict(list)
    for member in members:
        groups[member.peer_group].append(member.run_id)
    for group, run_ids in groups.items() if definition.search is None else ():
        require(group == digest(sorted(run_ids)), f"run {run_ids[0]} lacks some of its peers")


def check_rows(name: str, rows: pa.Table) -> None:
    """What can be checked of a file's rows without the study."""
    optional = ("value", "reason", *layout.RUN_COLUMNS)
    for key in (key for key in rows.column_names if key not in optional):
        require(not rows[key].null_count, f"the column {key} of {name} has an empty cell")
    if name == CURVES:  # those of a diverged run may end in NaN
        require(not pc.any(pc.equal(rows["term"], "step")).as_py(), "a loss term is called step")
        keys = rows.group_by(["run_id", "term", "step"], use_threads=False).aggregate([])
        require(len(keys) == len(rows), f"{name} has a row twice")
    elif name in (PICTURES, EXCERPTS):
        is_sound = _is_sheet if name == PICTURES else _is_excerpt
        require(all(map(is_sound, rows.to_pylist())), f"a row of {name} is not of the right shape")
    else:
        _check_scores(name, rows)


def _check_scores(name: str, rows: pa.Table) -> None:
    is_matrix = name == layout.MATRICES
    values = pc.list_flatten(rows["entries"], recursive=True) if is_matrix else rows["value"]
    is_finite = pc.all(pc.is_finite(values), min_count=0).as_py()
    require(is_finite, f"{name} holds a value that is not finite")
    kinds = set(pc.unique(rows["representation"]).to_pylist())
    require(kinds <= {"mean", "sampled"}, f"{name} names an unknown representation")
    key = ("run_id", "step", "variant", "representation", "metric", "name")
    keys = rows.group_by([each for each in key if each in rows.column_names], use_threads=False)
    require(len(keys.aggregate([])) == len(rows), f"{name} has a row twice")
    if is_matrix:
        widths = pc.list_value_length(pc.list_flatten(rows["entries"]))
        of_matrix = pa.table({"matrix": pc.list_parent_indices(rows["entries"]), "width": widths})
        shapes = of_matrix.group_by(["matrix", "width"], use_threads=False).aggregate([])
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


def check_run_file(name: str, run_id: str, content: bytes | None) -> None:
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
