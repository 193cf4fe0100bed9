"""The papers' claims that a study is to judge. Their margins are frozen with the study."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from disbench.benchmark.components import Settings
from disbench.benchmark.errors import InputError, unknown_name
from disbench.storage.workspace.definition import Claim
from disbench.studies.yaml_file import read_mapping

_FOLDER = Path(__file__).parents[1] / "shipped"


class _Choice(Settings):
    margin: float | None = Field(None, gt=0)


@functools.cache
def known_claims() -> dict[str, Claim]:
    return {
        name: Claim(name=name, paper=path.parent.name, **fields)
        for path in sorted(_FOLDER.glob("*/claims.yaml"))
        for name, fields in read_mapping(path).items()
    }


def resolve_claims(entries: Sequence[tuple[str, Mapping[str, Any]]] | None) -> list[Claim]:
    """From (claim or paper, settings) pairs. None stands for those that the results bear on."""
    known = known_claims()
    if entries is None:
        return list(known.values())
    papers = {claim.paper for claim in known.values()}
    chosen: dict[str, Claim] = {}
    for name, values in entries:
        if name not in known.keys() | papers:
            raise InputError(unknown_name("claim or paper", name, [*papers, *known]))
        margin = _Choice.parse(values, f"claims.{name}").margin
        if margin and (name in papers or known[name].margin is None):
            with_margin = ", ".join(key for key, claim in known.items() if claim.margin)
            raise InputError(f"claims.{name} takes no margin. Only these claims do: {with_margin}.")
        for claim in (each for each in known.values() if name in (each.name, each.paper)):
            own = margin or chosen.get(claim.name, claim).margin
            chosen[claim.name] = claim.model_copy(update={"named": True, "margin": own})
    return list(chosen.values())
