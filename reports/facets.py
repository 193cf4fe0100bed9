"""Facets are the sets of runs that may be compared. Some of a study's axes split it into them."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from disbench.reports import labels
from disbench.reports.content import Source

MAX_FACETS = 12  # datasets are always kept apart, however many there are
POOLED = "(pooled)"
# These axes change what is modelled, so they are split first, and may give twice as many facets.
LEADING_AXES = (
    r"prior(\..+)?",
    r"model\.noise_correlation",
    r"model\.likelihood(_scale)?",
    r"dataset\..+",
)


@dataclass(frozen=True)
class Facet:
    """The scored runs of one dataset at one value of each axis that is not pooled."""

    dataset: str
    title: str
    slug: str  # safe in a file name, and unique in the study
    axis_values: dict[str, str]  # every axis of the study → its value here, or POOLED
    split: list[str]  # the axes by which its dataset is divided into facets
    pooling: str  # sentences for a caption; empty where nothing is pooled
    runs: pd.DataFrame  # indexed by run id, as are the two below
    mean: pd.DataFrame  # a column per score of the mean representation
    sampled: pd.DataFrame
    methods: list[str]
    metrics: list[str]  # those columns of `mean` whose kind is disentanglement

    @property
    def place(self) -> list[str]:
        """The cells that start its rows in `Study.frame`."""
        return [self.dataset, *self.axis_values.values()]

    def caption(self, text: str) -> str:
        return f"{self.title}: {text} {self.pooling}".strip()

    def source(self, scores: Iterable[str] = (), methods: Iterable[str] = ()) -> Source:
        return Source([self.dataset], list(scores), list(methods), facet=self.slug)


def divided(
    runs: pd.DataFrame, scored: pd.DataFrame, axes: list[str], limit: int, encoders: Collection[str]
) -> Iterator[tuple[str, dict[str, str], pd.DataFrame]]:
    """The facets of one dataset's runs: each one's title, values of the axes, and scored runs."""
    trained = runs[~runs["method"].isin(encoders)]
    leading = trained if len(trained) else runs
    split = axes_that_fit(leading, [axis for axis in axes if not is_tied(leading, axis)], limit)

    def places_of(some: pd.DataFrame) -> list[dict[str, str]]:
        rows = some[["dataset", *split]].drop_duplicates().to_numpy()
        return [dict(zip(split, row[1:], strict=True)) for row in rows]

    places = places_of(scored[~scored["method"].isin(encoders)])
    alone = scored[scored["method"].isin(encoders)]
    for place in places:
        alone = alone[~belongs(alone, place, split, encoders)]
    places += places_of(alone)
    for place in sorted(places, key=lambda each: [*map(labels.setting_order, each.values())]):
        yield _title(leading, place), place, scored[belongs(scored, place, split, encoders)]


def _title(runs: pd.DataFrame, place: dict[str, str]) -> str:
    own = {a: value for a, value in place.items() if value or not is_foreign(runs, a, place)}
    return ", ".join([runs["dataset"].iloc[0], *labels.place_words(own)])


def belongs(
    runs: pd.DataFrame, place: Mapping[str, str], split: Collection[str], encoders: Collection[str]
) -> np.ndarray:
    """Marks the runs that have these values. An encoder needs only those of `split` that it has."""
    is_encoder = runs["method"].isin(encoders).to_numpy()
    marks = np.ones(len(runs), bool)
    for axis, value in place.items():
        exempt = is_encoder & ((runs[axis] == "").to_numpy() | (axis not in split))
        marks &= exempt | (runs[axis] == value).to_numpy()
    return marks


def what_is_pooled(
    runs: pd.DataFrame, trained: pd.DataFrame, axes: Sequence[str]
) -> tuple[dict[str, str], str]:
    """Each axis's value among a facet's runs, or POOLED, and the sentences for a caption."""
    free = [axis for axis in axes if runs[axis].nunique() > 1 and not is_tied(runs, axis)]
    tied = [axis for axis in axes if axis not in free and trained[axis].nunique() > 1]
    sentences = []
    if free:
        sentences.append(f"Pooled over {', '.join(free)}.")
    if tied:
        sentences.append(
            f"These settings change along with the method or its strength: {', '.join(tied)}."
        )
    values = {a: POOLED if a in free + tied else next(iter(trained[a][:1]), "") for a in axes}
    return values, " ".join(sentences)


def is_foreign(runs: pd.DataFrame, axis: str, place: dict[str, str]) -> bool:
    """Whether the axis is a setting of other priors only, which a title need not deny."""
    if not (axis.startswith("prior.") and place.get("prior")):
        return False
    return bool((runs.loc[runs["prior"] == place["prior"], axis] == "").all())


def is_tied(runs: pd.DataFrame, axis: str) -> bool:
    """Whether method and strength fix the axis, as with one method's own step count."""
    return bool(runs.groupby(["method", "strength"], dropna=False)[axis].nunique().max() <= 1)


def axes_that_fit(runs: pd.DataFrame, axes: list[str], limit: int) -> list[str]:
    """As many axes as fit: the leading ones in their order, then those with the fewest values."""

    def lead(axis: str) -> int:
        return [*(bool(re.fullmatch(each, axis)) for each in LEADING_AXES), True].index(True)

    chosen: list[str] = []
    for axis in sorted(axes, key=lambda axis: (lead(axis), runs[axis].nunique())):
        room = 2 * limit if lead(axis) < len(LEADING_AXES) else limit
        # An axis that the chosen ones fix costs no facet, and belongs in their titles.
        room = max(room, len(runs[chosen].drop_duplicates())) if chosen else room
        if len(runs[[*chosen, axis]].drop_duplicates()) <= room:
            chosen.append(axis)
    return [axis for axis in axes if axis in chosen]


def shared_caption(facets: Sequence[Facet], *sentences: str) -> str:
    """The caption of a figure or table that shows several facets, with what each one pools."""
    poolings = []
    for pooling in dict.fromkeys(facet.pooling for facet in facets if facet.pooling):
        pooled = [facet.title for facet in facets if facet.pooling == pooling]
        poolings.append(
            pooling if len(pooled) == len(facets) else f"{'; '.join(pooled)}: {pooling}"
        )
    return " ".join(filter(None, [*sentences, *poolings]))


def shared_source(facets: Iterable[Facet], scores: Iterable[str]) -> Source:
    return Source(sorted({facet.dataset for facet in facets}), list(scores))


def slug_of(title: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", title.lower())[:100].strip("-") or "dataset"


def earlier_slugs(facet: Facet, runs: pd.DataFrame) -> list[str]:
    """Those that it had before a method brought a further axis. `runs` are its dataset's."""
    slugs = []
    for method in facet.methods if facet.split else ():
        is_own = runs["method"] == method
        for fewer in (runs[is_own], runs[~is_own]):
            if fewer.index.isin(facet.runs.index).any():
                varied = [axis for axis in facet.split if fewer[axis].nunique() > 1]
                place = {a: facet.axis_values[a] for a in varied if not is_tied(fewer, a)}
                slugs.append(slug_of(_title(fewer, place)))
    return [slug for slug in dict.fromkeys(slugs) if slug != facet.slug]


def with_unique_slugs(facets: list[Facet]) -> list[Facet]:
    slugs = [facet.slug for facet in facets]
    return [
        replace(facet, slug=f"{facet.slug}--{number}") if slugs.count(facet.slug) > 1 else facet
        for number, facet in enumerate(facets, 1)
    ]
