"""Finds disentanglement_lib's evaluations in folders, zips and JSON files. Nothing is unpacked."""

import json
import lzma
import os
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath, PureWindowsPath
from typing import IO, Any, NoReturn

from disbench.storage.errors import StorageError
from disbench.storage.exchange.importers.dlib.steps import SECTION, Sections, sections_of

MAX_FILES = 500_000
MAX_FILE_BYTES = 2**30  # the file that was named, which may be an aggregated one
MAX_MEMBER_BYTES = 8 * 2**20  # an evaluation.json in a folder or zip
MAX_TOTAL_BYTES = 4 * 2**30
_NAME = "evaluation.json"
_EARLIER_STEPS = ("train.json", "postprocess.json")
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


@dataclass(frozen=True)
class Evaluation:
    """One metric on one representation of one model."""

    place: str
    path: str  # of its evaluation.json, where known
    sections: Sections
    saved_as: dict[str, str]  # a step's usual name → its name in the file
    # The keys of the aggregated file that it came from, where null stands for NaN too.
    columns: frozenset[str] = frozenset()


def read_evaluations(path: Path) -> Iterator[Evaluation]:
    files = size = 0
    try:
        for place, content in _contents(path):
            files, size = files + 1, size + len(content)
            if files > MAX_FILES or size > MAX_TOTAL_BYTES:
                raise StorageError(
                    f"{path} is over the limit of {MAX_FILES:,} result files or "
                    f"{MAX_TOTAL_BYTES >> 30} GiB of them. Import it in parts."
                )
            is_sought = place == str(path) or place.endswith(_NAME)
            parsed = _parse(place, content)
            if is_sought or sections_of(parsed)[0]["evaluation_results"]:
                yield from _evaluations(place, parsed)
    except OSError as error:
        raise StorageError(
            f"cannot read {error.filename or path}: {error.strerror or error}. "
            "Give a result folder, a zip or a JSON file that can be read."
        ) from None
    if not files:
        raise StorageError(
            f"{path} holds no {_NAME}, which disentanglement_lib writes to "
            "<metric>/results/aggregate/. For an aggregated JSON file, give the file's own path."
        )


def _contents(path: Path) -> Iterator[tuple[str, bytes]]:
    if path.is_dir():
        for file in _walk(path):
            yield from _file_contents(file, MAX_MEMBER_BYTES)
    else:
        yield from _file_contents(path, MAX_FILE_BYTES)


def _may_hold_scores(path: PurePath) -> bool:
    """Every step writes aggregate/STEP.json, with the results of all steps so far."""
    is_step = path.parent.name == "aggregate" and path.suffix == ".json" and path.name[0] != "."
    return path.name == _NAME or (is_step and path.name not in _EARLIER_STEPS)


def _walk(root: Path) -> Iterator[Path]:
    def fail(error: OSError) -> NoReturn:
        raise error

    visited = set()
    for folder, folders, names in os.walk(root, onerror=fail, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:  # links may form a loop
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            is_zip = name.lower().endswith(".zip") and not name.startswith(".")
            if is_zip or _may_hold_scores(Path(folder, name)):
                yield Path(folder, name)


def _file_contents(path: Path, limit: int) -> Iterator[tuple[str, bytes]]:
    with path.open("rb") as file:
        if path.suffix.lower() != ".zip" and not file.peek(2).startswith(b"PK"):
            yield str(path), _read(file, str(path), path.stat().st_size, limit)
            return
        try:
            with zipfile.ZipFile(file) as archive:
                for member in archive.infolist():
                    place, name = f"{path}/{member.filename}", PureWindowsPath(member.filename).name
                    if name.lower().endswith(".zip") and not name.startswith("."):
                        raise StorageError(f"{place} is a zip in a zip. Unpack the outer one.")
                    if _may_hold_scores(PureWindowsPath(member.filename)):
                        with archive.open(member) as stream:
                            yield place, _read(stream, place, member.file_size, MAX_MEMBER_BYTES)
        except _ZIP_DAMAGE as error:
            raise StorageError(
                f"{path} is a truncated, damaged or encrypted zip ({error!s:.120}). Copy it again."
            ) from None


def _read(stream: IO[bytes], place: str, size: int, limit: int) -> bytes:
    if size <= limit and len(content := stream.read(size or limit + 1)) <= limit:  # 0 for a pipe
        return content
    raise StorageError(f"{place} is over the limit of {limit >> 20:,} MiB. Save it in parts.")


def _parse(place: str, content: bytes) -> Any:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            for key, value in pairs:
                if repr(value) != repr(found[key]):
                    raise StorageError(f"{place} gives {key!r:.80} two values. Remove one.")
        if pairs and pairs[0][0].isdigit():  # a column: most of its cells are null
            return {key: value for key, value in pairs if value is not None}
        return found

    try:
        try:
            return json.loads(content, object_pairs_hook=mapping)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            lines = filter(str.strip, error.doc.split("\n"))  # one evaluation to a line
            return [json.loads(line, object_pairs_hook=mapping) for line in lines]
    except (ValueError, RecursionError) as error:
        raise StorageError(
            f"{place} is not whole JSON ({error!s:.120}). Give a result folder, a zip or a JSON "
            "file; for CSV or Parquet, use `disbench import table`."
        ) from None


def _evaluations(place: str, content: Any) -> Iterator[Evaluation]:
    rows = _rows(content)
    if rows is None:
        yield Evaluation(place, place, *_sections(place, content))
        return
    if not rows:
        raise StorageError(f"{place} holds no results.")
    places = {label: f"{place}, row {label}" for label in rows}
    read = {label: _sections(places[label], row) for label, row in rows.items()}
    sections = {label: row for label, (row, _) in read.items()}
    columns = frozenset(content if isinstance(content, dict) else ()).union(*rows.values())
    # A null is NaN if the metric's other rows have a number there, and else another metric's key.
    keys_of: dict[str, set[str]] = defaultdict(set)
    for row in sections.values():
        keys = (key for key, value in row["evaluation_results"].items() if value is not None)
        keys_of[_metric(row)].update(keys)
    for label, row in sections.items():
        results = row["evaluation_results"]
        row["evaluation_results"] = {key: results.get(key) for key in sorted(keys_of[_metric(row)])}
        path = str(rows[label].get("path") or "")
        where = places[label] + f" ({path})" * bool(path)
        yield Evaluation(where, path, row, read[label][1], columns)


def _metric(row: dict[str, dict[str, Any]]) -> str:
    config = row["evaluation_config"]
    keys = ("evaluation.name", "evaluation.evaluation_fn", "validation.validation_fn")
    return repr([config.get(key) for key in keys])


def _rows(content: Any) -> dict[str, Any] | None:
    """An aggregated file's rows by label, in pandas' orientations. None for one evaluation."""
    if isinstance(content, list):
        return {str(number): row for number, row in enumerate(content)}
    if not isinstance(content, dict) or any(map(SECTION.fullmatch, content)):
        return None
    if not all(isinstance(value, dict) for value in content.values()):
        return None
    if all(map(str.isdigit, content)):
        return content
    rows: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, column in content.items():
        for label, value in column.items():
            rows[label][key] = value
    return dict(sorted(rows.items(), key=lambda item: (len(item[0]), item[0])))


def _sections(place: str, row: Any) -> tuple[Sections, dict[str, str]]:
    sections, saved_as = sections_of(row)
    if not any(sections.values()):
        raise StorageError(
            f"{place} has no key such as train_config.dataset.name or evaluation_results.…, so it "
            f"is not a result of disentanglement_lib. Give results/aggregate/{_NAME}."
        )
    return sections, saved_as
