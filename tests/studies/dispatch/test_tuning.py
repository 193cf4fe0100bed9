"""`tune`: its choices from scripted timings, its checks on real stacks, and `plan`'s hours."""

import itertools
from types import SimpleNamespace

import pytest

from disbench.benchmark.errors import InputError
from disbench.benchmark.training import stack
from disbench.studies.dispatch.estimate import estimate
from disbench.studies.dispatch.local.target import ThisMachine
from disbench.studies.dispatch.slurm.cluster import Cluster
from disbench.studies.dispatch.slurm.profile import Profile, load_profile
from disbench.studies.dispatch.timings import ScoringTime, Timing, Tuned, metrics_key
from disbench.studies.dispatch.tuning import trials, tuner
from disbench.studies.dispatch.tuning.profile_file import write_tuning
from disbench.studies.dispatch.tuning.trials import OUT_OF_MEMORY, Trial, Way, run_trial, samples_of
from disbench.studies.dispatch.tuning.tuner import choose, sweep_sizes, ways_for
from support.studies import TINY, rows, run_inline, tiny_plan
from support.training import GreyImages, small_run

METHODS = {"beta_vae": {"beta": [1, 4]}, "dip_vae_i": {"lambda_od": 5}}
TRACE = Way(replay="trace")


@pytest.fixture(autouse=True)
def short_timings(monkeypatch):
    monkeypatch.setattr(trials, "_SECONDS", 0)


@pytest.fixture(scope="module")
def plan():
    return tiny_plan(methods=METHODS, seeds=32)


def tuned_for(plan, **changes):
    times = {"beta_vae": 2.0, "dip_vae_i": 5.0}
    workloads = [sample.workload for sample in samples_of(plan)]
    timings = [Timing(**each.model_dump(), ms=times[each.method]) for each in workloads]
    keys = {"device": "cuda", "cpus": 2, "stack_size": 8, "replay": "cuda_graph"}
    return Tuned(processor="A100: 40 GB", timings=timings, **keys | changes)


def scripted(outcome):
    def attempt(sample, size, way, _):
        result = outcome(sample.workload.method, size, way.replay)
        key = "problem" if isinstance(result, str) else "ms"
        return Trial(stack_size=size, way=way, precision="float32", **{key: result})

    return attempt


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        (lambda method, size, way: 1 / size, (64, "none")),
        (lambda method, size, way: 1 + 0.01 * (way == "none") - 0.001 * size, (1, "none")),
        (lambda method, size, way: max(1 / size, 0.25) + (way == "none"), (4, "trace")),
        (lambda method, size, way: OUT_OF_MEMORY if size > 8 else 1 / size, (8, "none")),
        (
            lambda m, size, way: OUT_OF_MEMORY if (m, size) > ("dip_vae_i", 4) else 1 / size,
            (4, "none"),
        ),
        (
            lambda m, size, way: 2 if way == "none" else {"beta_vae": 1}.get(m, "differs"),
            (1, "none"),
        ),
    ],
)
def test_the_plainest_fast_way_that_suits_every_method_is_chosen(plan, outcome, expected):
    attempt, samples = scripted(outcome), samples_of(plan)
    tried = [each for way in (Way(), TRACE) for each in sweep_sizes(attempt, samples[0], way)]
    chosen, timings, _ = choose(attempt, tried, samples)
    assert (chosen.stack_size, chosen.way.replay) == expected
    assert [timing.method for timing in timings] == list(METHODS)


@pytest.mark.parametrize(
    ("seeds", "sizes"), [(1, [1]), (3, [1, 3]), (8, [1, 2, 4, 8]), (9, [1, 2, 4, 9])]
)
def test_no_size_is_tried_that_would_leave_a_small_stack_over(seeds, sizes):
    (sample,) = samples_of(tiny_plan(methods=["beta_vae"], seeds=seeds))
    tried = sweep_sizes(scripted(lambda method, size, way: 1 / size), sample, Way())
    assert [trial.stack_size for trial in tried] == sizes


def test_nothing_is_chosen_if_nothing_passes(plan):
    attempt, samples = scripted(lambda *_: "diverged"), samples_of(plan)
    with pytest.raises(InputError, match="diverged"):
        choose(attempt, list(sweep_sizes(attempt, samples[0], Way())), samples)


def test_a_trial_catches_a_replay_that_goes_stale(monkeypatch):
    runs = [small_run("beta_vae", seed=seed) for seed in (0, 1)]
    honest = run_trial(runs, GreyImages(), TRACE)
    assert honest.ms > 0 and honest.deviation < 1e-4

    monkeypatch.setattr(
        "disbench.benchmark.training.ways._trace", lambda plain, first: lambda _: plain(first)
    )
    stale = run_trial(runs, GreyImages(), TRACE)
    assert (stale.ms, stale.problem) == (None, "differs from the plain path")


@pytest.mark.parametrize(("wrong", "network"), [(0, "encoder"), (1, "decoder"), (2, "auxiliary")])
def test_a_trial_checks_every_run_and_network_of_the_stack(monkeypatch, wrong, network):
    runs, honest = [small_run("factor_vae", seed=seed) for seed in range(3)], stack.Stack._pass

    def halved(self, draw):
        terms, gradients = honest(self, draw)
        for name, gradient in gradients.items():
            if len(self.runs) > 1 and name.startswith(network):
                gradient[wrong] /= 2
        return terms, gradients

    monkeypatch.setattr(stack.Stack, "_pass", halved)
    assert run_trial(runs, GreyImages(), Way()).problem == "differs from the plain path"


def test_each_stacking_is_tried_and_each_layout_if_there_are_convolutions():
    def tried(architecture):
        runs = [small_run("beta_vae", seed=seed, architecture=architecture) for seed in (0, 1)]
        ways = ways_for(runs[0], GreyImages())
        assert {way.replay for way in ways} == {"none", "trace"} and ways[0] == Way()
        plain = [way for way in ways if way.replay == "none"]
        assert all(run_trial(runs, GreyImages(), way).ms for way in plain)
        return {(way.stacking, way.layout) for way in ways}

    assert tried("mlp") == {(None, None), ("sequential", None)}
    assert tried("infogan") == set(itertools.product([None, "batched"], [None, "channels_first"]))


def test_a_tuning_takes_back_a_way_that_is_no_longer_the_best(plan, tmp_path):
    path = tmp_path / "site.yaml"
    path.write_text("cpus: 2\n")
    write_tuning(path, tuned_for(plan, stacking="batched", layout="channels_last"))
    assert load_profile(str(path)).stacking == "batched"
    write_tuning(path, tuned_for(plan))
    profile = load_profile(str(path))
    assert (profile.stacking, profile.layout) == (None, None) and profile.timings()


def test_a_trial_survives_a_lack_of_memory(monkeypatch):
    def update(_):
        raise MemoryError

    monkeypatch.setattr(stack.Stack, "update", update)
    assert run_trial([small_run("beta_vae")], GreyImages(), Way()).problem == OUT_OF_MEMORY


def test_plan_counts_hours_only_from_timings_that_apply(plan, workspace):
    def hours(planned, **changes):
        keys = {"stack_size": 8, "replay": "cuda_graph", "gpus": 2, "tuned": tuned_for(plan)}
        needs = estimate(planned, workspace, Cluster(Profile.parse(keys | changes, "")))
        return needs.training_hours, needs.gpu_hours

    expected = (64 * 2.0 + 32 * 5.0) * 6 / 3.6e6  # runs × ms × steps
    assert hours(plan) == pytest.approx((expected, expected))
    longer = tiny_plan(training=TINY["training"] | {"steps": 900_000, "learning_rate": 0.1})
    assert hours(longer) == pytest.approx((2, 2))
    assert hours(plan, stack_size=4) == hours(plan, replay="none") == (None, None)
    for changes in (
        {"model": TINY["model"] | {"width": 32}},
        {"training": TINY["training"] | {"precision": "bfloat16"}},
        {"methods": METHODS | {"beta_tc_vae": {"beta": 2}}},
        {"priors": ["student_t"]},
    ):
        assert hours(tiny_plan(**changes)) == (None, None)


@pytest.mark.parametrize(
    ("keys", "waiting", "cpu"),
    [
        ({}, 0, 96),
        ({"device": "cpu"}, 96, 0),
        # 12 stacks in 3 jobs. In 3 rounds of 4, one core scores for as long as the GPU is busy.
        ({"scoring": False}, (96 - (24 + 12) * 3 / 4) / 2, 0),
        ({"scoring": False, "cpus": 16}, 96 / 4 / 16, 0),  # only the last round is left
        ({"scoring": False, "stacks_per_gpu": 1}, 96 / 2, 0),
        ({"gpus": 4, "cpus": 32}, 96 / 3 / 32 * 4, 0),  # one job of three rounds
    ],
)
def test_plan_counts_the_scoring_that_holds_the_device(workspace, keys, waiting, cpu):
    """96 runs: 15 minutes of training, 7.5 of metrics that need the model, and 60 of others."""
    plan = tiny_plan(seeds=48, training={"steps": 450_000})
    profile = Profile.parse({"stack_size": 8, "replay": "none"} | keys, "")
    time = ScoringTime(
        metrics=metrics_key(plan.definition.metrics), model_seconds=450, table_seconds=3600
    )
    tuned = tuned_for(
        plan, device=profile.device, cpus=profile.threads, replay="none", scoring=time
    )
    target = Cluster(profile.model_copy(update={"tuned": tuned}))
    needs = estimate(plan, workspace, target)
    assert (needs.training_hours, needs.scoring_hours, needs.cpu_hours) == (24, 12 + waiting, cpu)
    assert needs.gpu_hours == (36 + waiting) * (profile.device == "cuda")
    other = estimate(tiny_plan(training={"steps": 6}, metrics=["mig"]), workspace, target)
    assert other.training_hours and other.scoring_hours is None


def test_scoring_is_timed_apart_by_what_a_metric_needs(monkeypatch):
    clock = iter([0, 1, 10, 30, 100, 400])  # the table, then each metric
    monkeypatch.setattr(tuner, "time", SimpleNamespace(perf_counter=clock.__next__))
    metrics = tiny_plan(
        metrics={"elbo": {"num_images": 8}, "mig": {}, "udr": {}}
    ).definition.metrics
    found = tuner.time_scoring(small_run("factor_vae"), GreyImages(), metrics)
    assert (found.model_seconds, found.table_seconds) == (21, 300)


def test_each_divergence_is_timed_but_not_each_strength():
    methods = {"alpha_beta_vae": {"divergence": ["inclusive_kl", "mmd"], "beta": [1, 2]}}
    assert len(samples_of(tiny_plan(methods=methods))) == 2


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("# mine\npartition: 'a: b'  # why\nstack_size: 2\nscoring:\n  cpus: 4\n# end\n", "utf-8"),
        ("# mine\r\nsetup: |\r\n  module load é\r\n  true\r\nqos: no", "utf-16"),
        ('{"cpus": 2, "sbatch": {"mail-type": "FAIL"}}', "utf-8-sig"),
        ("# mine\n---\ncpus: 2\n", "utf-8"),
        ("<<: &shared {account: x}  # mine\nscoring:\n    <<: *shared\n", "utf-8"),
    ],
)
def test_a_tuning_changes_nothing_else_in_the_profile(plan, tmp_path, text, encoding):
    path, link = tmp_path / "real.yaml", tmp_path / "link.yaml"
    path.write_bytes(text.encode(encoding))
    path.chmod(0o640)
    link.symlink_to(path)
    before = load_profile(str(path))
    for tuned in (tuned_for(plan, stack_size=4), tuned_for(plan)):
        write_tuning(link, tuned)
    changes = {"stack_size": 8, "replay": "cuda_graph", "tuned": tuned}
    assert load_profile(str(path)) == before.model_copy(update=changes)
    assert ("# mine" in path.read_text()) == ("# mine" in text)
    assert path.stat().st_mode & 0o777 == 0o640


def test_tuning_again_keeps_what_was_added_below_the_first(plan, tmp_path):
    path, added = tmp_path / "site.yaml", "\n# why\nscoring:\n  cpus: 4\n# account: old\n"
    path.write_text("cpus: 2\n")
    write_tuning(path, tuned_for(plan, stack_size=4))
    path.write_text(path.read_text() + added)
    write_tuning(path, tuned_for(plan))
    assert added in path.read_text()
    assert load_profile(str(path)).tuned == tuned_for(plan)


def test_precision_is_part_of_the_id_and_tf32_is_refused_on_a_cpu(workspace):
    training = TINY["training"] | {"precision": ["float32", "tf32", "bfloat16"]}
    assert len({run.run_id for run in tiny_plan(training=training).runs}) == 12
    with pytest.raises(InputError, match="tf32, which only GPUs have"):
        run_inline(workspace, training=training)
    assert not workspace.exists()

    run_inline(workspace, training=training | {"precision": ["float32", "bfloat16"]})
    scores = rows(workspace, "SELECT DISTINCT value FROM results WHERE representation = 'mean'")
    assert len(scores) == 8


def test_this_machine_takes_a_tuning_from_the_environment(workspace, monkeypatch):
    monkeypatch.setenv("DISBENCH_STACK_SIZE", "2")
    monkeypatch.setenv("DISBENCH_REPLAY", "none")
    monkeypatch.setenv("DISBENCH_STACKING", "sequential")
    monkeypatch.setattr(stack.Stack, "_batched_losses", lambda *_: pytest.fail("it was batched"))
    _, specs = run_inline(workspace)
    assert [(len(spec.runs), spec.resources.replay) for spec in specs] == [(2, "none")] * 2
    for name, value in (("DISBENCH_STACK_SIZE", "0"), ("DISBENCH_LAYOUT", "nhwc")):
        monkeypatch.setenv(name, value)
        with pytest.raises(InputError, match=name):
            ThisMachine()
