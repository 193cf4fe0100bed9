"""Turns a checked bundle into a workspace's files. What the workspace has already is left out."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.exchange.bundles import layout
from disbench.storage.exchange.bundles.checks import Frozen
from disbench.storage.exchange.bundles.layout import EVALUATIONS, MATRICES, SCORES
from disbench.storage.exchange.bundles.reading import Bundle
from disbench.storage.exchange.bundles.writing import write_table
from disbench.storage.index import schema as t
from disbench.storage.index.study_view import final_metrics
from disbench.storage.workspace import records
from disbench.storage.workspace.files import token, write_json, write_parquet, writing
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.packs import PACKED, Packs
from disbench.storage.workspace.received import pack_folder, write_pack_runs
from disbench.storage.workspace.results import (
    CURVES,
    MANIFEST,
    Result,
    RunRow,
    StoredFile,
    find_damage,
    is_published,
    length_of,
    published_ids,
)

Row = dict[str, Any]
_KEY = ("run_id", "variant", "representation", "metric")
_SCORE = (*_KEY, "value", "reason")


@dataclass
class Disagreement:
    """Of one score, among the runs that both sides have."""

    compared: int = 0
    differing: int = 0
    largest: float = 0
    run_id: str = ""  # with the largest difference


@dataclass
class Arrival:
    """What an import adds, and how the rest compares with what is there."""

    new: set[str] = field(default_factory=set)  # the runs that it finishes
    touched: set[str] = field(default_factory=set)  # those to which it adds anything
    shared: int = 0  # runs that both sides have finished
    other_status: int = 0  # those of them that diverged on one side only
    scores: int = 0
    files: Counter[str] = field(default_factory=Counter)  # by the name of an extra
    sizes: dict[str, int] = field(default_factory=dict)  # of the folders that it adds to
    disagreements: dict[str, Disagreement] = field(default_factory=dict)

    def compare(self, run_id: str, score: str, ours: float | None, theirs: float | None) -> None:
        found = self.disagreements.setdefault(score, Disagreement())
        found.compared += 1
        if theirs != ours:
            found.differing += 1
            gap = 0 if ours is None or theirs is None else abs(theirs - ours)
            if gap >= found.largest:
                found.largest, found.run_id = gap, run_id


class Arriving:
    """Writes into `draft`. A score or file is taken only if it is of the workspace's own result."""

    def __init__(
        self, bundle: Bundle, study: Frozen, workspace: Workspace, db: Connection, draft: Workspace
    ) -> None:
        self._bundle, self._study = bundle, study
        self._workspace, self._db, self._draft = workspace, db, draft
        self._members = {each.run_id: each for each in study.members}
        self._metrics = {each.variant: each for each in final_metrics(study.definition)}
        self._peers = defaultdict(list)
        for run_id in sorted(self._members):
            self._peers[self._members[run_id].peer_group].append(run_id)

        run, results = t.runs.c, study.results
        query = sa.select(run.run_id, run.attempt_id, run.status, run.origin)
        rows = db.execute(query.where(run.attempt_id.is_not(None)))
        local = {row.run_id: row for row in rows if row.run_id in results}
        new = results.keys() - local.keys() - published_ids(workspace)
        same = {each for each, row in local.items() if row.attempt_id == results[each].attempt_id}
        self._same = new | same  # the very same weights, on both sides
        self._received = new | {each for each in same if local[each].origin}
        unlike = sum(row.status != results[each].status for each, row in local.items())
        self.arrival = Arrival(new, set(new), len(local), unlike)

    def write(self, key: str) -> Arrival:
        """`key` names the import."""
        parts = list(layout.in_parts(self._members))
        files = [self._bundle.parts(name, parts) for name in (SCORES, EVALUATIONS, MATRICES)]
        for run_ids, scores, steps, matrices in zip(parts, *files, strict=True):
            self._write_scores(key, run_ids, scores, steps, matrices)
        for name in PACKED:
            write_table(pack_folder(self._draft, key) / name, self._packed(name))
        self._write_folders()
        write_pack_runs(self._draft, key, self.arrival.touched - (self._same - self._received))
        return self.arrival

    def _write_scores(
        self, key: str, run_ids: list[str], scores: pa.Table, steps: pa.Table, matrices: pa.Table
    ) -> None:
        final, early = {}, []
        for row in steps.drop_columns("data").to_pylist():  # the variant says it
            if row["step"] < length_of(self._members[row["run_id"]].settings):
                early.append(row)
            else:
                final[_key_of(row)] = row
        final |= {_key_of(row): row for row in scores.select(_SCORE).to_pylist()}
        if columns := self._new_scores(run_ids, final, matrices):
            self._write_record(records.Scores, key, pa.table(columns))
        if rows := self._new_evaluations(run_ids, early):
            self._write_record(records.IntermediateScores, key, pa.Table.from_pylist(rows))

    def _new_scores(
        self, run_ids: list[str], final: dict[tuple[str, ...], Row], matrices: pa.Table
    ) -> dict[str, list[Any]]:
        """The columns of a Scores record."""
        score = t.scores.c
        query = sa.select(*(score[name] for name in _KEY), score.value)
        stored = {
            row[:-1]: row[-1] for row in self._db.execute(query.where(score.run_id.in_(run_ids)))
        }
        scored = {key[:2] for key in stored}
        attached: dict[tuple[str, ...], list[Row]] = defaultdict(list)
        for row in matrices.drop_columns("factor_names").to_pylist():
            attached[row["run_id"], row["variant"], row["representation"]].append(row)
        columns: dict[str, list[Any]] = defaultdict(list)
        about = {}
        for key, row in final.items():
            if key[:2] not in about:
                about[key[:2]] = self._about(*key[:2])
            if key in stored:
                self.arrival.compare(row["run_id"], row["metric"], stored[key], row["value"])
            elif about[key[:2]] and key[:2] not in scored:
                matrix = attached[key[:3]].pop() if attached[key[:3]] else {}
                own = {"matrix_name": matrix.get("name"), "matrix": matrix.get("entries")}
                row.pop("step", None)
                for name, value in (row | about[key[:2]] | own).items():
                    columns[name].append(value)
        self.arrival.scores += len(columns.get("run_id", ()))
        self.arrival.touched.update(columns.get("run_id", ()))
        return dict(columns)

    def _about(self, run_id: str, variant: str) -> Row:
        """The rest of a score's row. Empty if the score is of other weights than those here."""
        group, results = self._members[run_id].peer_group, self._study.results
        metric = self._metrics[variant.partition("-")[0]]
        peers = (
            [each for each in self._peers[group] if each != run_id] if metric.needs_peers else []
        )
        if not self._same.issuperset([run_id, *peers]):
            return {}
        return {
            "result_attempt_id": results[run_id].attempt_id,
            "peer_attempt_ids": [results[each].attempt_id for each in peers],
            "version": metric.version,
            "settings": json.dumps(metric.row_settings(peers)),
        }

    def _new_evaluations(self, run_ids: list[str], rows: list[Row]) -> list[Row]:
        """An unfinished run will be trained here from the start, so only a pruned one keeps any."""
        if not rows:
            return []
        early = t.intermediate_scores.c
        query = sa.select(early.run_id, early.step, early.variant).where(early.run_id.in_(run_ids))
        stored = set(map(tuple, self._db.execute(query.distinct())))
        wanted = self._same.intersection(run_ids) | {r for r in run_ids if self._members[r].pruned}
        rows = [
            row
            for row in rows
            if row["run_id"] in wanted
            and (row["run_id"], row["step"], row["variant"]) not in stored
        ]
        self.arrival.touched.update(row["run_id"] for row in rows)
        return rows

    def _write_record(self, kind: type[records.Record], key: str, rows: pa.Table) -> None:
        time = records.now()
        name = f"{time:%Y%m%dT%H%M%S%f}-{token()}.{kind.kind}.parquet"
        header = {"created_at": time.isoformat(), "attempt_id": key}
        write_parquet(records.work_folder(self._draft) / name, rows, header)

    def _packed(self, name: str) -> Iterator[pa.Table]:
        parts = layout.in_parts(self._members, layout.PACKED_AT_ONCE)
        packs = Packs(self._workspace)
        for rows in self._bundle.parts(name, parts):
            # A run that came before may have become an example since.
            offered = self._received.intersection(pc.unique(rows["run_id"]).to_pylist())
            wanted = offered & self.arrival.new
            if name != CURVES:
                wanted |= {each for each in offered - wanted if packs.rows(name, each) is None}
            self.arrival.touched.update(wanted)
            yield rows.filter(pc.is_in(rows["run_id"], pa.array(list(wanted), pa.string())))

    def _write_folders(self) -> None:
        """For the runs whose weights or tables came. A diverged run's peers read its folder too."""
        results = self._study.results
        files: dict[str, dict[str, StoredFile]] = defaultdict(dict)
        files |= {each: {} for each in self.arrival.new if results[each].status == "diverged"}
        for part, name in layout.EXTRAS.items():
            for run_id, content in self._bundle.run_files(part):
                # A run that was trained here gets back what `clean` has dropped.
                is_own = run_id in self._same and is_published(self._workspace, run_id)
                is_lacking = not (self._workspace.run(run_id) / name).exists()
                if is_lacking and (is_own or run_id in self._received):
                    with writing(self._draft.run(run_id) / name) as file:
                        file.write(content)
                    files[run_id][name] = StoredFile.of(self._draft.run(run_id) / name)
                    self.arrival.files[part] += 1
        for run_id, added in files.items():
            received, earlier = results[run_id], find_damage(self._workspace, run_id, only=())[0]
            result = earlier or Result(
                run=RunRow(**dict(self._members[run_id])),
                **received.model_dump(include={"status", "diverged_step", "attempt_id"}),
                loss_terms=received.terms,
                factor_names=received.factor_names,
            )
            result.files |= added
            result.dropped = [name for name in result.dropped if name not in added]
            self.arrival.sizes[run_id] = sum(each.size for each in result.files.values())
            write_json(self._draft.run(run_id) / MANIFEST, result.model_dump())
        self.arrival.touched.update(files)


def _key_of(row: Row) -> tuple[str, ...]:
    return row["run_id"], row["variant"], row["representation"], row["metric"]
