"""`claims:` in study files."""

import pytest

from disbench.benchmark.errors import InputError
from disbench.studies.planning.claims import known_claims, resolve_claims
from disbench.studies.planning.study_file import load_study, shipped_studies
from support.studies import tiny_plan, write_study

KNOWN = known_claims()
NO_EFFECT = next(claim for claim in KNOWN.values() if claim.margin)
EFFECT = next(claim for claim in KNOWN.values() if not claim.margin)


def stored(claims):
    return {claim.name: claim for claim in tiny_plan(claims=claims).definition.claims}


def test_by_default_every_claim_is_stored_and_none_is_named():
    assert stored(None) == KNOWN
    assert not any(claim.named for claim in KNOWN.values())
    assert stored([]) == {}


def test_a_paper_or_a_single_claim():
    assert stored([EFFECT.name]) == {EFFECT.name: EFFECT.model_copy(update={"named": True})}
    chosen = stored([EFFECT.paper, EFFECT.name])
    assert list(chosen) == [name for name, claim in KNOWN.items() if claim.paper == EFFECT.paper]
    assert all(claim.named for claim in chosen.values())


@pytest.mark.parametrize("order", [1, -1])
def test_a_margin_replaces_the_default_and_changes_no_run(order):
    claims = [NO_EFFECT.paper, {NO_EFFECT.name: {"margin": 0.123}}][::order]
    assert stored(claims)[NO_EFFECT.name].margin == 0.123
    assert known_claims()[NO_EFFECT.name].margin != 0.123
    assert tiny_plan(claims=claims).runs == tiny_plan().runs


def test_set_reaches_a_margin(tmp_path):
    path = write_study(tmp_path, claims=[NO_EFFECT.paper])
    study = load_study(str(path), [f"claims.{NO_EFFECT.name}.margin=0.5"])
    assert study.claims[-1] == (NO_EFFECT.name, {"margin": 0.5})


@pytest.mark.parametrize(
    ("claims", "message"),
    [
        ([EFFECT.paper[:-1]], f"Did you mean '{EFFECT.paper}'"),
        ({EFFECT.name: {"margin": 0.1}}, f"takes no margin.*{NO_EFFECT.name}"),
        ({NO_EFFECT.paper: {"margin": 0.1}}, "takes no margin"),
        ({NO_EFFECT.name: {"margins": 0.1}}, "margins"),
        ({NO_EFFECT.name: 0.1}, "key: value"),
        *(({NO_EFFECT.name: {"margin": bad}}, "margin") for bad in (0, -1, "x", True, 1e999)),
    ],
)
def test_mistakes_are_refused(claims, message):
    with pytest.raises(InputError, match=message):
        tiny_plan(claims=claims)


def test_every_claim_is_named_by_a_full_study_and_by_a_small_one():
    named = {True: set(), False: set()}
    for name in shipped_studies().keys() - {"quickstart"}:
        claims = resolve_claims(load_study(name).claims)
        assert all(claim.named and name.startswith(claim.paper) for claim in claims)
        named[name.endswith(("-cpu", "-real"))] |= {claim.name for claim in claims}
    assert named[True] == named[False] == set(KNOWN)
