"""How often a setting chosen elsewhere does as well as a random one (Locatello et al.)."""

import math
from collections.abc import Iterator

import pandas as pd

from disbench.reports.content import Block, Data, Note, Source, Table
from disbench.reports.papers.locatello2019 import published, selection
from disbench.reports.statistics.intervals import Estimate
from disbench.reports.study import Study

TITLE = "Transfer of settings"

KINDS = {
    "seed": "Seed",
    "dataset": "Seed and dataset",
    "dataset_metric": "Seed, dataset and metric",
}
NEEDS = {
    "seed": "two seeds that each have scores for two settings",
    "dataset": "two datasets that share two scored settings",
    "dataset_metric": "two metrics, and two datasets that share two scored settings",
}


def blocks(study: Study) -> Iterator[Block]:
    own = study.metrics
    if not own or selection.setting_numbers(study).nunique() < 2:
        return
    # Variants of one metric would pass for a change of metric, so the paper's six come first.
    papers = [name for name in own if name in published.METRICS]
    metrics = papers or own
    found = selection.transfers(selection.score_grid(study, metrics))
    if not found:
        yield Note(f"Not shown: measuring transfer needs {NEEDS['seed']}.")
        return
    yield Note(
        "Does a setting that wins once do well elsewhere? The best setting is first selected with "
        "one seed, one dataset and one metric. It is then scored with another seed. It succeeds "
        "if it scores at least as well as a setting drawn at random. A tie counts as a success, "
        "and so does drawing the same setting. Chance therefore lies above 50%. The baseline is "
        "the rate of success when the settings are shuffled between selection and evaluation."
    )
    rows = [
        [
            KINDS[kind],
            _text(each.probability, ".1f", "%"),
            f"{each.baseline:.1%}",
            _text(each.gain, "+z.1f", ""),
            f"{published.TRANSFER[kind]:.1%}",
        ]
        for kind, each in found.items()
    ]
    reasons = sorted({e.reason for each in found.values() for e in (each.probability, each.gain)})
    sentences = [
        "How often the selected setting succeeds. Brackets give 95% jackknife intervals over "
        "seeds. The rates are pooled over datasets, and over these scores of the mean "
        f"representation: {', '.join(map(study.score_label, metrics))}.",
        selection.setting_words(study),
        "The published rates are those of Locatello et al. (2019), for their 36 settings, seven "
        "datasets and six metrics.",
        *(f"An interval is missing because {reason}." for reason in reasons if reason),
        *(
            f"The row “{KINDS[kind]}” is left out, because it needs {NEEDS[kind]}."
            for kind in KINDS
            if kind not in found
        ),
    ]
    source = Source(scores=metrics)
    header = ["What changes", "Success", "Baseline", "Gain (points)", "Published"]
    yield Table(" ".join(sentences), header, rows, 1, "transfer", source)
    records = [
        {
            "changed": kind,
            **_columns("probability", each.probability),
            "baseline": each.baseline,
            **_columns("gain", each.gain),
            "probability_published": published.TRANSFER[kind],
        }
        for kind, each in found.items()
    ]
    yield Data("transfer", pd.DataFrame(records), source)


def _text(estimate: Estimate, style: str, unit: str) -> str:
    value, low, high = (f"{100 * x:{style}}" for x in (estimate.value, estimate.low, estimate.high))
    return f"{value}{unit}" + ("" if math.isnan(estimate.low) else f" [{low}, {high}]")


def _columns(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
