"""A bundle of a study from `import table` or `import dlib`, read as those read their files."""

import math
from collections.abc import Mapping

from disbench.storage.exchange.bundles.layout import SCORES
from disbench.storage.exchange.bundles.reading import Bundle, Unsound, require
from disbench.storage.exchange.importers.findings import Findings, Score, Setting
from disbench.storage.exchange.importers.storing import run_of, variant_of
from disbench.storage.workspace.definition import Definition, Member
from disbench.storage.workspace.files import digest

_COLUMNS = ("run_id", "variant", "representation", "value", "reason")


def read_findings(
    bundle: Bundle, definition: Definition, members: list[Member], origins: Mapping[str, str]
) -> Findings:
    """The runs' ids are not trusted. The import derives them anew, from the study's name."""
    try:
        runs = {each.run_id: run_of(each) for each in members}
        variants = {each.variant: variant_of(each) for each in definition.metrics}
        digest([*runs.values()])  # refuses infinite numbers
    except (KeyError, AttributeError, ValueError, OverflowError):
        raise Unsound("its settings are not those of imported runs") from None
    settings = [run.settings for run in runs.values()] + [v.settings for v in variants.values()]
    values = [value for each in settings for _, value in each]
    require(all(isinstance(each, Setting) for each in values), "a setting has several values")
    require(bundle.manifest.origins.keys() >= {*origins.values()}, "a run has an unknown origin")
    methods = definition.declarations.methods
    findings = Findings(
        "Have the bundle made anew with `disbench export`.",
        strength_names=definition.strength_names,
        supervision={
            name: each.supervision
            for name, each in methods.items()
            if each.supervision in ("pairs", "labels")
        },
        citations=definition.citations,
        study=bundle.manifest.study,
        ranks={variant: rank for rank, variant in enumerate(variants.values())},
        origins={run: origins[run_id] for run_id, run in runs.items()},
    )
    for run in runs.values():
        findings.add(run, {}, "the bundle")
    for batch in bundle.batches(SCORES):
        for run_id, variant, kind, value, reason in zip(
            *(batch[name].to_pylist() for name in _COLUMNS), strict=True
        ):
            require(run_id in runs and variant in variants, "its study rules out one of its scores")
            score = Score.of(math.nan if value is None else value, "the bundle", reason or "")
            findings.add(runs[run_id], {(variants[variant], kind or ""): score}, "the bundle")
    return findings
