"""What scores, methods and datasets say about themselves, as a revision stores it for reports.

Revisions of the first release store nothing, and neither do imports. declarations_v1.json answers
for them. It records the components of that release, so a new component is never added to it.
"""

import functools
import math
import re
from collections.abc import Iterable
from importlib import resources
from typing import Literal, get_args

from pydantic import BaseModel

from disbench.storage.text import name_order

ScoreKind = Literal["disentanglement", "informativeness", "diagnostic"]

# disentanglement_lib calls its unified scores MATRIX.SUMMARY.
DLIB_MATRICES = {
    "importance_gbt_matrix": "GBT",
    "mutual_information_matrix": "MI",
    "accuracy_svm_matrix": "SVM",
}
_DLIB_SUMMARIES = {
    "mig": "MIG",
    "sap": "SAP",
    "modularity": "Modularity",
    "dci_disentanglement": "Disentanglement",
    "dci_completeness": "Completeness",
    "area_precision": "Area precision",
    "max_precision": "Max precision",
}


class ScoreDeclaration(BaseModel, frozen=True):
    label: str
    kind: ScoreKind = "disentanglement"
    higher_is_better: bool | None = None  # None if no direction was declared
    range: tuple[float | None, float | None] = (None, None)  # None where there is no bound
    place: int | None = None  # among the scores of its kind; None if disbench does not ship it


class MethodDeclaration(BaseModel, frozen=True):
    label: str
    supervision: Literal["none", "pairs", "labels"] | None = None  # None if it was not declared
    place: int | None = None  # None if disbench does not ship it
    is_encoder: bool = False  # it is loaded, not trained: no strength, curves or pictures
    seeded: bool = True  # False if it ignores the seed. Each setting then has one run, with seed 0


class DatasetDeclaration(BaseModel, frozen=True):
    source: str  # the registered dataset that it is, or that it was imported from; else its name
    shape: tuple[int, int, int]  # channels, height, width
    images: int | None = None
    sigma: float | None = None  # if training sees correlated factors
    held_out_factors: int = 0  # that its rule names


class Declarations(BaseModel, frozen=True):
    """Read it through its methods, which answer for any name."""

    scores: dict[str, ScoreDeclaration] = {}
    methods: dict[str, MethodDeclaration] = {}
    datasets: dict[str, DatasetDeclaration] = {}  # by fingerprint

    def score(self, name: str) -> ScoreDeclaration:
        return self.scores.get(name) or _unstored_score(name)

    def method(self, name: str) -> MethodDeclaration:
        stored = self.methods.get(name) or first_release().methods.get(name)
        return stored or MethodDeclaration(label=name)

    def ordered_scores(self, names: Iterable[str]) -> list[str]:
        """The distinct names: shipped scores by kind and place, then the rest alphabetically."""

        def position(name: str) -> tuple[float, int, tuple[str, str]]:
            score = self.score(name)
            if score.place is None:
                return math.inf, 0, name_order(score.label)
            return get_args(ScoreKind).index(score.kind), score.place, name_order(name)

        return sorted(sorted(set(names)), key=position)

    def ordered_methods(self, names: Iterable[str]) -> list[str]:
        """The distinct names: shipped methods by place, then the rest alphabetically."""
        return sorted(set(names), key=lambda n: (self.method(n).place or math.inf, name_order(n)))

    def __or__(self, other: "Declarations") -> "Declarations":
        return Declarations(
            scores=self.scores | other.scores,
            methods=self.methods | other.methods,
            datasets=self.datasets | other.datasets,
        )

    def news(self) -> "Declarations":
        """Those of scores and methods that a revision would not give if it stored none."""
        unstored = Declarations()
        return Declarations(
            scores={n: each for n, each in self.scores.items() if each != unstored.score(n)},
            methods={n: each for n, each in self.methods.items() if each != unstored.method(n)},
        )


@functools.cache
def first_release() -> Declarations:
    text = resources.files(__package__).joinpath("declarations_v1.json").read_bytes()
    return Declarations.model_validate_json(text)


@functools.cache
def _unstored_score(name: str) -> ScoreDeclaration:
    """A score of the first release, or one that an import has named."""
    known = first_release().scores
    if name in known:
        return known[name]
    matrix, _, summary = name.partition(".")
    if matrix in DLIB_MATRICES and summary in _DLIB_SUMMARIES:
        label = f"{_DLIB_SUMMARIES[summary]} ({DLIB_MATRICES[matrix]})"
        return ScoreDeclaration(label=label, higher_is_better=True)
    if match := re.fullmatch(r"(.+)_variant_\d+", name):
        like = _unstored_score(match[1])
    elif match := re.fullmatch(r"(downstream_(?:trees|logistic))_\d+", name):
        like = known[f"{match[1]}_10"]
    elif name.startswith("downstream_"):
        return ScoreDeclaration(label=name, kind="informativeness")
    else:
        return ScoreDeclaration(label=name)
    return like.model_copy(update={"label": name, "place": None})
