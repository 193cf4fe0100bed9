"""Whether a bundle's study and runs could have come from a workspace. Nothing in it is executed."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass

from disbench.storage.exchange.bundles import layout
from disbench.storage.exchange.bundles.reading import (
    MAX_PART_BYTES,
    Bundle,
    Unsound,
    parse_json,
    require,
)
from disbench.storage.exchange.bundles.tables import read_findings
from disbench.storage.exchange.importers.findings import Findings
from disbench.storage.index.study_view import final_metrics
from disbench.storage.text import STUDY_NAME
from disbench.storage.workspace.definition import Definition, Member
from disbench.storage.workspace.files import digest
from disbench.storage.workspace.received import ReceivedRun
from disbench.storage.workspace.results import (
    is_encoder_run,
    length_of,
    run_id_of,
)

MAX_RUNS = 1_000_000
MAX_EVALUATIONS = 100_000  # steps of one run
MAX_NAMES = 1000  # of a run's loss terms, and of its factors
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
    findings: Findings | None  # in place of results, if they came from a table or from dlib


def read_study(bundle: Bundle) -> Frozen:
    manifest = bundle.manifest
    require(STUDY_NAME.fullmatch(manifest.study), f"{manifest.study!r:.80} cannot name a study")
    for key in manifest.definition.keys() - Definition.model_fields.keys():
        raise Unsound(f"its study has the key {key!r:.80}, so it needs a newer disbench")
    definition = Definition.model_validate(manifest.definition)
    for text in (*manifest.origins, *manifest.plugin_data.values()):
        require(_WORD.fullmatch(text), f"{text!r:.80} is not a name that disbench gives")
    members: dict[int, Member] = {}
    results, origins, size = {}, {}, 0
    for batch in bundle.batches(layout.RUNS):
        size += batch.nbytes
        is_small = len(members) + len(batch) <= MAX_RUNS and size <= MAX_PART_BYTES
        require(is_small, f"it is over the limit of {MAX_RUNS:,} runs, or their settings too long")
        for row in batch.to_pylist():
            row |= {key: parse_json(row[key] or "") for key in layout.JSON_COLUMNS}
            is_new = row["position"] is not None and row["position"] not in members
            require(is_new, "two runs have the same position")
            members[row["position"]] = member = Member.model_validate(row)
            if definition.imported:
                origins[member.run_id] = row["origin"]
                continue
            _check_member(member, definition)
            if row["status"] in ("done", "diverged"):
                results[member.run_id] = ReceivedRun.model_validate(row)
                _check_result(results[member.run_id], manifest)
    ordered = [members[position] for position in sorted(members)]
    require(ordered, "it has no runs")
    require(len({each.run_id for each in ordered}) == len(ordered), "it lists a run twice")
    if definition.imported:
        findings = read_findings(bundle, definition, ordered, origins)
        return Frozen(definition, ordered, {}, {}, findings)
    _check_definition(definition, ordered)
    return Frozen(definition, ordered, results, manifest.plugin_data, None)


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
    for use in definition.plugins:
        for text in (use.kind, use.name, use.source, use.fingerprint, str(use.version)):
            require(_WORD.fullmatch(text), f"a plug-in is named by {text!r:.80}")
    for metric in final_metrics(definition):
        is_valid = _ID.fullmatch(metric.variant) and 0 <= metric.version <= _MAX_WHOLE
        key = metric.model_dump(include={"name", "version", "settings", "data"})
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
