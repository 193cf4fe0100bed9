import json

import pytest

from disbench.benchmark.errors import InputError
from disbench.storage.workspace.folder import Workspace
from disbench.studies.dispatch.slurm.cluster import Cluster
from disbench.studies.dispatch.slurm.profile import load_profile
from support.commands import command


@pytest.fixture
def profile(tmp_path):
    def loaded(**keys):
        (tmp_path / "cluster.yaml").write_text(json.dumps(keys))
        return load_profile(str(tmp_path / "cluster"))

    return loaded


def test_device_and_gpus_follow_each_other(profile):
    for keys, expected in [
        ({}, (1, "cuda")),
        ({"gpus": 0}, (0, "cpu")),
        ({"device": "cpu"}, (0, "cpu")),
        ({"device": "cpu", "gpus": 1}, (1, "cpu")),
    ]:
        assert (profile(**keys).gpus, profile(**keys).device) == expected


def test_scoring_inherits_all_but_what_concerns_gpus(profile):
    gpu = {"constraint": "a100", "sbatch": {"gres": "gpu:a100:1"}, "stack_size": 4}
    scoring = profile(account=1234, setup="a\nb", scoring={"partition": "cpu"}, **gpu).scoring
    assert (scoring.account, scoring.setup, scoring.partition) == ("1234", ("a", "b"), "cpu")
    assert (scoring.gpus, scoring.constraint, scoring.sbatch, scoring.stack_size) == (
        0,
        None,
        {},
        None,
    )


def test_the_sites_defaults_are_taken_in_so_that_later_waves_keep_them(profile, monkeypatch):
    monkeypatch.setenv("SBATCH_ACCOUNT", "lab")
    monkeypatch.setenv("SBATCH_QOS", "low")
    loaded = profile(qos="high", scoring={})
    assert (loaded.account, loaded.scoring.account, loaded.qos) == ("lab", "lab", "high")


def test_the_cluster_comes_from_the_profile_or_else_the_environment(profile, monkeypatch, caplog):
    monkeypatch.setenv("SBATCH_CLUSTERS", "second")
    assert profile(scoring={}).scoring.clusters == "second"
    monkeypatch.setenv("SLURM_CLUSTERS", "first")
    assert (profile().clusters, profile(clusters=["own"]).clusters) == ("first", "own")
    monkeypatch.setenv("SLURM_CLUSTERS", "first,second")
    assert profile().clusters is None and "several clusters" in caplog.text


@pytest.mark.parametrize(
    ("gpus", "sbatch", "given"),
    [
        (4, {"gres": "gpu:1"}, 1),
        (None, {"gres": "tmp:10G,gpu:a100:4"}, 4),
        (2, {"gpus": "a100:4"}, 4),
        (4, {"gres": "gpu:a100:4"}, None),
        (None, {"gres": "gpu:a100"}, None),
    ],
)
def test_two_different_numbers_of_gpus_are_pointed_out(profile, caplog, gpus, sbatch, given):
    profile(gpus=gpus, sbatch=sbatch)
    assert (
        f"each job {given} GPUs, but gpus is {gpus or 1}" in caplog.text
        if given
        else not caplog.text
    )


def test_each_gpu_gets_its_share_of_the_cpus(profile, caplog):
    assert (profile(gpus=4).cpus, profile(gpus=4, cpus=34).threads) == (8, 8)
    assert profile(gpus=4, cpus=2).threads == 1 and "Raise it to 8" in caplog.text


def test_the_script(profile, workspace):
    further = {"gres": "gpu:a100:1", "--mail_type": "FAIL", "exclusive": True, "spread-job": False}
    cluster = Cluster(profile(qos="a b", memory_gb=1.5, max_array_size=101, sbatch=further))
    lines = cluster.preview(workspace, "tiny", jobs=500).splitlines()
    options = {line.removeprefix("#SBATCH --") for line in lines if line.startswith("#SBATCH")}
    expected = {"array=0-100%101", "qos='a b'", "mem=1536M", "mail-type=FAIL", "exclusive"}
    assert expected | {"requeue", "time=240", "signal=USR2@120", "gres=gpu:a100:1"} < options
    assert not any(option.startswith(("gpus", "spread", "wckey")) for option in options)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"partiton": "gpu"}, "unknown key 'partiton'. Did you mean 'partition'"),
        ({"time_minutes": 1}, "time_minutes is 1, but should be at least 2"),
        ({"time_minutes": "0"}, "at least 2"),
        ({"time_minutes": "04:00:00"}, "a number of minutes"),
        ({"partition": "gpu\ntouch x"}, "one line"),
        ({"account": "a\\"}, "without a backslash"),
        ({"qos": "a\u2028b"}, "one line"),
        ({"gpus": 0, "device": "cuda"}, "device is cuda but gpus is 0"),
        ({"max_queued": 0}, "max_queued is 0"),
        ({"precision": "tf32"}, "unknown key 'precision'"),
        ({"sbatch": {"comment": "a\nb"}}, "one line"),
        ({"sbatch": {"a\ntouch x": 1}}, "long options"),
        ({"sbatch": {"array": "0-3"}}, "leave out array"),
        ({"sbatch": {"time": 10}}, "time_minutes"),
        ({"sbatch": {"nice": [1]}}, "give nice a value"),
        ({"sbatch": ["--exclusive"]}, "`option: value` pairs"),
        ({"scoring": {"gpus": 1}}, "scoring jobs use no GPU"),
        ({"scoring": {"scoring": {}}}, "scoring: unknown key 'scoring'"),
        ({"scoring": "cpu"}, "scoring is 'cpu'"),
        ({"scoring": "no"}, "or be false"),
        ({"clusters": "a,b"}, "should name one cluster"),
        ({"clusters": ["a", "b"]}, "should name one cluster"),
        ({"clusters": "all"}, "should name one cluster"),
        ({"sbatch": {"clusters": "a"}}, "the profile's key clusters"),
        ({"scoring": {"clusters": "a"}}, "Name the cluster of both"),
        ({"stacks_per_gpu": 0}, "stacks_per_gpu is 0"),
        ({"stacks_per_gpu": 2, "device": "cpu"}, "stacks_per_gpu is 2 but gpus is 0"),
    ],
)
def test_a_bad_profile_is_named(profile, keys, message):
    with pytest.raises(InputError, match=f"cluster.yaml: .*{message}"):
        profile(**keys)


@pytest.mark.parametrize("name", ["100%", "a\\b", "a\nb"])
def test_a_path_that_slurm_would_misread_is_refused(profile, tmp_path, name):
    with pytest.raises(InputError, match="Choose another folder"):
        Cluster(profile()).preview(Workspace.locate(tmp_path / name), "tiny", 1)


def test_the_starter_files_make_a_script_without_slurm(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    command("init", cwd=tmp_path)
    submit = ["submit", "study.yaml", "--cluster", "cluster.yaml"]
    assert "#SBATCH --gpus-per-node=1" in command(*submit, "--dry-run", cwd=tmp_path).stdout
    assert "needs SLURM" in command(*submit, cwd=tmp_path, check=2).stderr
    assert not (tmp_path / "workspace").exists()
