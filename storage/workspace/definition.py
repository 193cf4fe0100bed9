"""What a study's revision says: its runs, metrics, claims and plug-ins."""

import functools
import json
from collections.abc import Iterable
from importlib import resources
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, SerializerFunctionWrapHandler, model_serializer

from disbench.storage.text import FreeText
from disbench.storage.workspace.declarations import Declarations
from disbench.storage.workspace.files import digest
from disbench.storage.workspace.results import RunRow
from disbench.storage.workspace.searches import SearchSummary
from disbench.storage.workspace.stopping import Stopping

MIN_INCHES, MAX_INCHES = 3, 14
# The first release had none of them.
_LATER_KEYS = ("evaluate", "keep", "compare", "stopping", "on_other_data")
EvaluationData = Literal["full", "train", "held_out"]


class Member(RunRow):
    axes: dict[str, Any]  # this run's value on each of the study's further axes
    stack_key: str  # runs with equal keys may train together
    peer_group: str  # a hash of the ids of this setting's runs, one for each seed
    stop_at: int | None = None  # a search trains it only to this step, for now
    pruned: bool = False  # a search wants no more of it


class MetricVariant(BaseModel):
    variant: str  # a hash of name, version, settings and data
    name: str
    version: int
    settings: dict[str, Any]
    needs_model: bool
    needs_peers: bool
    data: EvaluationData = "full"

    @model_serializer(mode="wrap")
    def _without_the_usual_data(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """So that a study of the first release keeps its digest."""
        return {key: each for key, each in dump(self).items() if (key, each) != ("data", "full")}

    def row_settings(self, peers: list[str] | None = None) -> dict[str, Any]:
        """What a stored score says of how it was computed."""
        data = {} if self.data == "full" else {"evaluate.data": self.data}
        return (
            self.settings
            | data
            | ({"peers": peers} if self.needs_peers and peers is not None else {})
        )

    def for_group(self, peer_group: str) -> str:
        """What a score is stored under. One that compares seeds holds only for those seeds."""
        return f"{self.variant}-{peer_group}" if self.needs_peers else self.variant


Kept = Literal["snapshots", "optimizer"]
Due = dict[int, list[str]]  # step → the variants that are to be scored there


class Evaluate(BaseModel):
    """The steps at which runs are scored while they train."""

    every: int | None = None
    at: list[int] = []
    metrics: list[MetricVariant]

    def steps_before(self, length: int) -> list[int]:
        """For a run of this length. Its last step is left out, since that gives final scores."""
        regular = range(self.every, length, self.every) if self.every else ()
        return sorted({*regular, *(step for step in self.at if step < length)})


class Caveat(BaseModel):
    """Why some scores on a dataset may not mean what they seem to."""

    dataset: str
    scores: list[str]
    text: FreeText
    data: EvaluationData | None = None  # None for any


class Claim(BaseModel):
    name: str
    paper: str
    statement: str
    margin: float | None = None  # the largest effect that counts as none
    named: bool = False  # by the study, whose report then says so if it cannot be judged


class Compare(BaseModel):
    """The method that is tested against each other one."""

    reference: str
    scores: list[str]


class Presentation(BaseModel):
    """The study file's `report`. It changes no run, and makes no revision."""

    labels: dict[FreeText, FreeText] = {}  # of methods, scores and datasets
    width: Annotated[float, Field(ge=MIN_INCHES, le=MAX_INCHES)] | None = None  # of each figure


class PluginUse(BaseModel):
    """A component that disbench does not ship."""

    kind: str
    name: str
    version: int
    fingerprint: str  # of the code that it depends on
    source: str  # the digest of its file, of which the workspace keeps a copy
    installed: bool  # through an entry point, so jobs import the package and not the copy


class Definition(BaseModel):
    """What dispatch and reports need to know of a study, so that they need no torch."""

    description: FreeText
    axes: list[str]
    strength_names: dict[str, str]
    citations: dict[str, str]
    settings: dict[str, dict[str, list[Any]]]  # what they apply to → key → its values
    metrics: list[MetricVariant]  # on the first of its evaluation data
    on_other_data: list[MetricVariant] = []  # the same metrics, on each of the others
    evaluate: Evaluate | None = None
    keep: list[Kept] = []  # beside the final weights
    caveats: list[Caveat] = []
    declarations: Declarations = Declarations()
    claims: list[Claim] = []
    compare: Compare | None = None
    report: Presentation = Presentation()
    stopping: Stopping | None = None  # if seeds are added until the contrasts are decided
    plugins: list[PluginUse] = []
    search: SearchSummary | None = None
    stack_sizes: dict[str, dict[str, int]]  # stack key → device type → runs per stack
    imported: bool = False  # its results came from elsewhere, and it is never trained

    @property
    def data(self) -> list[EvaluationData]:
        variants = (*self.metrics, *(self.evaluate.metrics if self.evaluate else ()))
        return list(dict.fromkeys(each.data for each in (*variants, *self.on_other_data))) or [
            "full"
        ]

    def digest(self, runs: Iterable[Member]) -> str:
        """A study that the first release stored, without declarations or caveats, keeps it."""
        unused = {key for key in _LATER_KEYS if not getattr(self, key)}
        content = self.model_dump(
            mode="json", exclude={"declarations", "caveats", "report", *unused}
        )
        # Nor does a claim that disbench has added since, or has reworded, make a study another.
        worded = _released_statements()
        content["claims"] = [
            each | {"statement": worded.get(each["name"], each["statement"])}
            for each in content["claims"]
            if each["named"] or each["name"] in worded
        ]
        news = self.declarations.news().model_dump(mode="json", exclude_defaults=True)
        return digest([content | news, [(run.run_id, run.dataset) for run in runs]])


@functools.cache
def _released_statements() -> dict[str, str]:
    return dict(json.loads(resources.files(__package__).joinpath("claims_v1.json").read_bytes()))
