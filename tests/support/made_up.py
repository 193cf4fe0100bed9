"""The records and results of studies that nobody trains. A run is named by its seed."""

import itertools
import shutil

from disbench.storage.workspace import records
from disbench.storage.workspace.definition import Definition, Member, MetricVariant
from disbench.storage.workspace.files import write_json
from disbench.storage.workspace.results import MANIFEST, Result

SCORES = {"mig1": ["mig"], "mig2": ["mig"], "elbo": ["kl", "elbo"], "udr": ["udr"]}
SCORES["own"] = ["own's 5% \\"]


def member(seed, dataset="d", axes=None, peer_group="g"):
    settings = {"dataset": {"fingerprint": "f"}, "training": {"steps": 9}, "seed": seed}
    run = {"run_id": f"{seed:020x}", "method": "m", "strength": 1, "seed": seed, "latent_dim": 2}
    shown = {"dataset": dataset, "axes": axes or {}, "peer_group": peer_group}
    return Member(**run, **shown, settings=settings, stack_key="s")


class MadeUp:
    MATRIX = ((0.25, None, 1.0), (0.0, 2.5e-9, 3e20))

    def __init__(self, workspace):
        workspace.create()
        self.workspace = workspace
        self.attempts = {}  # seed → the attempt that published it
        self.groups = {}  # peer group → its seeds
        self._numbers = itertools.count()

    def revision(self, study, seeds, variants, **shown):
        group = "".join(map(str, seeds))
        self.groups[group] = list(seeds)
        about = {"version": 1, "settings": {}, "needs_model": False}
        metrics = [
            MetricVariant(variant=each, name=each, needs_peers=each == "udr", **about)
            for each in variants
        ]
        empty = {name: {} for name in ("strength_names", "citations", "settings", "stack_sizes")}
        definition = Definition(description="", axes=[], metrics=metrics, **empty)
        rows = [member(seed, peer_group=group, **shown) for seed in seeds]
        return records.Revision(
            study=study, digest="", definition=definition, untrained=0, rows=rows
        )

    def publish(self, seed, loss_terms, factor_names=()):
        if seed not in self.attempts:
            self.attempts[seed] = attempt_id = f"attempt-{next(self._numbers)}"
            summary = {"loss_terms": loss_terms, "factor_names": factor_names}
            result = Result(run=member(seed), status="done", attempt_id=attempt_id, **summary)
            write_json(self._folder(seed) / MANIFEST, result.model_dump(), durable=False)

    def discard(self, study, seed):
        shutil.rmtree(self._folder(seed))
        attempts = {member(seed).run_id: [self.attempts.pop(seed)]}
        return records.Discard(study=study, revision=1, attempts=attempts)

    def score(self, seeds, variants, draw, undefined=0.1):
        rows = [
            records.ScoreRow(
                run_id=member(seed).run_id,
                result_attempt_id=self.attempts[seed],
                version=1,
                representation=representation,
                metric=name,
                value=None if (is_undefined := draw.random() < undefined) else draw.random(),
                reason="constant" if is_undefined else None,
                matrix_name="information" if name == "mig" else None,
                matrix=self.MATRIX if name == "mig" else None,
                **stored_as,
            )
            for variant, seed in itertools.product(variants, seeds)
            for stored_as in self._stored_as(variant, seed)
            for name in SCORES[variant]
            for representation in (["mean"] if variant == "elbo" else ["sampled", "mean"])
        ]
        records.write_work(self.workspace, records.Scores(attempt_id="scorer", rows=rows))

    def _stored_as(self, variant, seed):
        if variant != "udr":
            yield {"variant": variant, "settings": {}}
            return
        for group, seeds in self.groups.items():
            if seed in seeds and set(seeds) <= set(self.attempts):
                peers = [each for each in seeds if each != seed]
                yield {
                    "variant": f"udr-{group}",
                    "settings": {"peers": [member(each).run_id for each in peers]},
                    "peer_attempt_ids": [self.attempts[each] for each in peers],
                }

    def _folder(self, seed):
        return self.workspace.run(member(seed).run_id)
