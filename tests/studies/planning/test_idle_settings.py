import functools
import itertools
from typing import get_args

import pytest
import torch

from disbench.benchmark.components import NoEffect, is_shipped
from disbench.benchmark.datasets.catalog import data_folder
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS, Batch, Method
from disbench.benchmark.networks.base import ARCHITECTURES
from disbench.benchmark.priors.base import PRIORS
from disbench.benchmark.randomness import Streams
from disbench.benchmark.run import STANDARD_NORMAL, RunSpec, Training
from disbench.studies.planning.study_file import StudyFile
from disbench.studies.search.planning import plan_search
from support.studies import TINY, tiny_plan


def idle(caplog):
    return [record.message for record in caplog.records if "no effect" in record.message]


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        (
            {"methods": {"beta_tc_vae": {"discriminator_width": 8, "beta": [1, 2]}}},
            "methods.beta_tc_vae.discriminator_width has no effect unless tc_estimator is",
        ),
        (
            {"methods": {"infogan": {"categories": 1, "category_weight": 2}}},
            "methods.infogan.category_weight has no effect while categories is 1",
        ),
        ({"priors": {"sparse": {"gamma": 0, "scale": 0.1}}}, "priors.sparse.scale has no effect"),
        (
            {"priors": {"sparse": {"gamma": [0, 0.5], "scale": [0.1, 0.2]}}},
            "some runs only repeat others",
        ),
        (
            {"methods": {"beta_vae": {"training": {"steps": 9}}}},
            "training.steps has no effect, since every run gets another value",
        ),
        (
            {
                "datasets": {"sprites": {"resolution": 16}},
                "methods": {"beta_vae": {}, "dip_vae_i": {"model": {"architecture": "mlp"}}},
                "model": {"depth": 2},
            },
            None,
        ),
        (
            {
                "datasets": {"sprites": {"resolution": 16}},
                "methods": {
                    "beta_vae": {"model": {"depth": 2}},
                    "dip_vae_i": {"model": {"architecture": "mlp"}},
                },
                "model": {},
            },
            "methods.beta_vae.model.depth has no effect, since the architecture locatello",
        ),
        ({"priors": {"sparse": {"gamma": [0, 0.5], "scale": 0.1}}}, None),
        ({"priors": {"sparse": {"gamma": 0}}}, None),
    ],
)
def test_a_setting_that_is_given_in_vain_gets_one_warning(caplog, changes, warning):
    tiny_plan(**changes)
    assert [warning in each for each in idle(caplog)] == ([True] if warning else [])


@pytest.mark.parametrize(("estimators", "warnings"), [(["mws"], 1), (["mws", "density_ratio"], 0)])
def test_a_search_over_an_idle_setting_gets_a_warning(caplog, estimators, warnings):
    space = {"method.tc_estimator": estimators, "method.discriminator_width": [4, 8]}
    content = TINY | {"methods": "beta_tc_vae", "search": {"objective": "mig", "space": space}}
    plan_search(StudyFile.parse(content, ""), data_folder())
    assert len(idle(caplog)) == warnings


def test_a_search_gets_no_warning_if_only_some_trials_switch_a_setting_off(caplog):
    space = {"method.gamma": [0, 10], "method.c_max": [0, 5], "method.anneal_steps": [1, 2]}
    content = TINY | {"methods": "annealed_vae", "search": {"objective": "mig", "space": space}}
    plan_search(StudyFile.parse(content, ""), data_folder())
    assert not idle(caplog)


@pytest.mark.parametrize(
    ("methods", "search", "key"),
    [
        ({"beta_vae": {"beta": 3}}, {"objective": "mig"}, "methods.beta_vae.beta"),
        ("beta_vae", {"objective": "elbo", "representation": "sampled"}, "search.representation"),
    ],
)
def test_what_a_search_ignores_gets_a_warning(caplog, methods, search, key):
    content = TINY | {"methods": methods, "search": search | {"space": {"method.beta": [1, 2]}}}
    plan_search(StudyFile.parse(content, ""), data_folder())
    assert [each.split()[0] for each in idle(caplog)] == [key]


SHAPE = (1, 2, 2)
NETWORK = ARCHITECTURES.get("mlp")(latent_dim=4, width=8, depth=1)
SMALL = {"discriminator_width": 8, "discriminator_depth": 1, "anneal_steps": 1}


def accepted(kind, values):
    """The run with this method or prior, or None if it is refused."""
    try:
        part = kind.parse({k: v for k, v in SMALL.items() if k in kind.model_fields} | values, "")
        is_method = isinstance(part, Method)
        method, prior = (part, STANDARD_NORMAL) if is_method else (METHODS.get("beta_vae")(), part)
        run = RunSpec(method, NETWORK, Training(), 0, prior)
        run.check(SHAPE)
    except InputError:
        return None
    return run


@functools.cache
def first_step(run):
    """What moves the model's weights, and everything else that the step shows."""
    model = run.initial_model(SHAPE)
    images = torch.rand((6, *SHAPE), generator=torch.Generator().manual_seed(0))
    terms = run.method.losses(model, Batch(images, torch.tensor(1), Streams.of(0, "cpu"), 100))
    kept = [weight for name, weight in model.named_parameters() if "auxiliary" not in name]
    gradients = torch.autograd.grad(terms["loss"], kept, materialize_grads=True)
    moves = [*torch.cat([g.flatten() for g in gradients]).tolist(), run.method.weight_decay()]
    rates = [each.learning_rate for each in run.method.auxiliary(NETWORK, SHAPE).values()]
    return moves, [*(term.item() for term in terms.values()), *rates]


def alike(first, second):
    return len(first) == len(second) and first == pytest.approx(second, rel=1e-4, abs=1e-6)


def candidates(field):
    """Its named choices, or the numbers at which a term may drop out, and one more."""
    return [each for each in get_args(field.annotation) if isinstance(each, str)] or [0, 1, 2]


# The pca start and supervised methods read the data, which one step on random images does not show.
KINDS = [
    kind
    for kind in (*METHODS.all().values(), *PRIORS.all().values())
    if is_shipped(kind) and kind.name != "anisotropic"
    if getattr(kind, "supervision", "none") == "none"
]


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_declarations_agree_with_an_experiment(kind):
    """Each setting is varied while one other setting is held at each of its candidates."""
    wrong = []
    for (key, field), (other, held) in itertools.permutations(kind.model_fields.items(), 2):
        for value in candidates(held):
            tried = (accepted(kind, {other: value, key: each}) for each in candidates(field))
            if len(runs := [run for run in tried if run]) < 2:
                continue
            moves, shows = zip(*map(first_step, runs), strict=True)
            same_model = all(alike(each, moves[0]) for each in moves)
            no_trace = same_model and all(alike(each, shows[0]) for each in shows)
            part = runs[0].method if issubclass(kind, Method) else runs[0].prior
            declared = any(isinstance(m, NoEffect) and m.applies(part) for m in field.metadata)
            if (declared and not same_model) or (no_trace and not declared):
                wrong.append(f"{key} at {other}={value}")
    assert not wrong
