"""Turns an experiment tracker's export into a plain table of results.

The names are those of Weights & Biases, MLflow, Neptune, Comet, ClearML, Aim, TensorBoard,
Ray Tune, Optuna, Sacred, DVC and Guild.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from disbench.storage.exchange.importers.findings import listing
from disbench.storage.exchange.tables.table import Column, Table, plain_name

_BOOKKEEPING = re.compile(
    r"""
    (run_|trial_|task_|display_)?(name|hash|state|status|id|uuid|url|type|tags|number|key)
    | (experiment|project|sweep|group|session_group|parent|parent_task)(_(name|id|key|tag|run_id))?
    | user(_?name|_id)?|owner|author|entity|workspace|description|visible|archived|active|starred
    | (created|started|updated|finalized|finished|completed|ended|heartbeat|modified)(_at)?
    | (server_)?(start|end|stop|creation|modification|ping|running|monitoring|relative)_?time
    | (wall|run)_?time|(start|end)_time_millis|rev|typ|executor|operation
    | (start|end)_(date|server_timestamp)|last_(update|iteration)|datetime_(start|complete)
    | duration(_?millis|_s)?|active_duration|timestamp|step|iteration|iter
    | ((trainer|train)_)?(global_step|epoch)
    | host_?name|node_ip|pid|gpu_(count|type)|job_type|commit|git_?hub|git_(commit|branch|remote)
    | source_(type|name)|artifact_uri|lifecycle_stage|file_(name|path)|log_?dir|wandb(_\w+)?
    | done|training_iteration|time_this_iter_s|time_total_s|\w+_since_restore|warmup_time
    | (timesteps|episodes)_total|checkpoint_dir_name|should_checkpoint|show_metrics
    """,
    re.VERBOSE,
)
# Logged among the settings, but they only say where a run trained.
_PLACE = re.compile(
    r"(\w+_)?(devices?|(num|n)_workers|job_id|(local|global)_rank|dir|directory|folder)"
    r"|gpu(_ids?)?|cuda|slurm_\w+|\w*(checkpoint|ckpt|save|output|out|log|model)_path"
)
_TRACKERS_OWN = re.compile(
    r"(?i)(sys|system|_+system_params|monitoring|source_code|tags|mlflow|host)[./]|system_attrs_"
    r"|_[a-z]|:?monitor:|run\.(?!h?params)"
)
_SETTING = re.compile(
    r"(?i)(run\.)?(hparams|params?|parameters|config|cfg|hyper_?param(eter)?s|args|general)[./:] ?"
    r"((args|general|train[_.]loop[_.]config)[./])?|params_"
)
_SCORE = re.compile(r"(?i)(metrics?|summary|last_metrics)[./:] ?|values_(?=\D)")
_EITHER = re.compile(r"(?i)user_attrs_|hparam/|tags\.(?=(dataset|method|strength|seed)$)")
_LAST = re.compile(r"(?i) \(last\)$")
_TELLING = ("name", "state", "status", "created", "start_time", "end_time")
_DICTS = ("summary", "config")  # the script in W&B's manual saves these as Python dicts
_UNFINISHED = re.compile(
    r"(?i)running|crashed|fail(ed)?|killed|aborted|pruned|waiting|pending|queued|scheduled|error"
    r"|preempt(ed|ing)|in_progress|draft|active|interrupted|timeout|cancell?ed"
)
_FINISHED = re.compile(r"(?i)finished|completed?|success")
_ALIASES = {  # the earlier wins
    "dataset_name": "dataset",
    "method_name": "method",
    **dict.fromkeys(("algorithm", "model_name", "model_type", "model"), "method"),
    "random_seed": "seed",
    "training_seed": "seed",
}


@dataclass
class Export:
    """A table's columns, and what a tracker's prefixes say of them."""

    columns: list[Column]
    is_tracked: bool = False
    settings: set[str] = field(default_factory=set)  # plain names
    scores: set[str] = field(default_factory=set)
    bookkeeping: list[str] = field(default_factory=list)  # titles
    notes: list[str] = field(default_factory=list)


def is_bookkeeping(name: str) -> bool:
    return bool(_BOOKKEEPING.fullmatch(name))


def bare_title(title: str) -> str:
    """'params.seed' → 'seed', and 'config/model/width' → 'model.width'."""
    title = title.strip()
    if prefix := _SETTING.match(title):
        return title[prefix.end() :].replace("/", ".")
    prefix = _SCORE.match(title) or _EITHER.match(title)
    return _LAST.sub("", title[prefix.end() if prefix else 0 :])


def may_name(wanted: Collection[str], name: str) -> bool:
    """Whether a column of this plain name may turn out to be one of `wanted`."""
    forms = (bare_title(name.replace("_", ".", prefixes)) for prefixes in range(5))
    return name in _DICTS or any(_ALIASES.get(form, form) in wanted for form in forms)


def read_export(table: Table, kept: Collection[str], left_out: Collection[str]) -> Export:
    """A table that no tracker wrote keeps its columns. `kept` are never bookkeeping."""
    columns = [part for column in table.columns for part in _unpacked(column)]
    if not _is_tracked(columns):
        return _with_aliases(Export(columns))
    export = Export([], is_tracked=True)
    rows = _finished_rows([c for c in columns if c.name not in left_out], export.notes)
    # W&B spreads a picture or a table over the columns NAME._type, NAME.size and so on.
    media = tuple(c.title.removesuffix("_type") for c in columns if c.title.endswith("._type"))
    # Of params.beta and metrics.beta, the setting gets the bare name.
    for column in sorted(columns, key=_precedence):
        title = bare_title(column.title)
        name, is_setting = plain_name(title), _SETTING.match(column.title.strip())
        is_own = (
            _TRACKERS_OWN.match(title)
            or _PLACE.fullmatch(name)
            or column.title.startswith(media)
            or (is_bookkeeping(name) and not is_setting)
        )
        if not name or (is_own and name not in kept and column.name not in kept):
            export.bookkeeping.append(column.title)
            continue
        if any(name == each.name for each in export.columns):
            if name == column.name:  # Ray Tune repeats a setting that is also reported
                export.bookkeeping.append(column.title)
                continue
            title, name = column.title, column.name
        if is_setting:
            export.settings.add(name)
        elif _SCORE.match(column.title.strip()):
            export.scores.add(name)
        export.columns.append(replace(column.only(rows), title=title, name=name))
    return _with_aliases(export)


def _precedence(column: Column) -> tuple[bool, bool]:
    title = column.title.strip()
    return not _SETTING.match(title), bare_title(title) != title


def _is_tracked(columns: Collection[Column]) -> bool:
    """A name such as `group` or `runtime` alone may be a setting or a score."""
    names = {column.name for column in columns}
    prefixed = {plain_name(bare_title(column.title)) for column in columns} - names
    signs = {name for name in names if is_bookkeeping(name)} - {"id", "run_id", "status"}
    if any(c.name == "status" and any(map(_FINISHED.fullmatch, c.texts())) for c in columns):
        signs.add("status")  # our own tables say "done"
    is_certain = any(c.title in ("_step", "_runtime", "_timestamp", "Trial ID") for c in columns)
    is_certain |= bool(prefixed & {"dataset", "method", "seed", *_ALIASES})
    return is_certain or len(signs) > 2 or (len(signs) == 2 and not signs.isdisjoint(_TELLING))


def _with_aliases(export: Export) -> Export:
    for alias, name in _ALIASES.items():
        names = [column.name for column in export.columns]
        if alias in names and name not in names:
            column = export.columns[index := names.index(alias)]
            export.columns[index] = replace(column, name=name)
            export.notes.append(f"The column {column.title} is read as the {name}.")
    return export


def _finished_rows(columns: Collection[Column], notes: list[str]) -> NDArray[np.intp]:
    """A run that crashed or still trains holds the scores of some earlier step."""
    unfinished: dict[int, str] = {}
    for column in columns:
        if column.name in ("state", "status", "sys_state", "sys_failed"):
            word = re.compile("(?i)true") if column.name == "sys_failed" else _UNFINISHED
            found = {row: text for row, text in enumerate(column.texts()) if word.fullmatch(text)}
            unfinished |= found
            if found:
                notes.append(
                    f"Rows whose {column.title} is {listing(sorted(set(found.values())))} are left "
                    f"out: {len(found):,} of {len(column):,}, starting at "
                    f"{column.place(min(found))}. To import them, name {column.title} in --ignore."
                )
    keep = np.ones(max(map(len, columns), default=0), bool)
    keep[list(unfinished)] = False
    names = [c for c in columns if may_name(("dataset", "method"), c.name)]
    if names:  # a sweep's parent run has neither
        unnamed = keep & np.all([np.equal(column.texts(), "") for column in names], axis=0)
        if unnamed.any():
            notes.append(f"Rows with no dataset and no method are left out: {unnamed.sum():,}.")
        keep &= ~unnamed
    return np.flatnonzero(keep)


def _unpacked(column: Column) -> Iterator[Column]:
    texts = column.texts() if column.name in _DICTS else [""]
    if not all(text.startswith("{") for text in texts):
        yield column
        return
    rows, yaml = [], YAML(typ="base", pure=True)
    for row, text in enumerate(texts):
        try:  # YAML reads such a dict, with `nan` too, and this loader makes every value a text
            rows.append(dict(_flat(yaml.load(text), f"{column.name}/")))
        except (YAMLError, RecursionError):
            raise column.fault(row, "but should be a dict such as {'seed': 0}.") from None
    for key in dict.fromkeys(key for row in rows for key in row):
        cells = pa.chunked_array([[row.get(key, "") for row in rows]], pa.string())
        yield replace(column, title=key, name=plain_name(key), cells=cells)


def _flat(values: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if not isinstance(value, dict):
            yield prefix + key, "" if value == "None" else str(value)
        elif key != "_wandb" and "_type" not in value:  # a picture or a histogram has a type
            yield from _flat(value, f"{prefix}{key}/")
