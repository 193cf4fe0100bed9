import pytest

from disbench.studies.dispatch.timings import Tuned
from disbench.studies.dispatch.tuning.profile_file import write_tuning
from disbench.studies.yaml_file import read_mapping

TUNED = Tuned(processor="a chip", device="cpu", cpus=2, stack_size=8, replay="none", timings=())


@pytest.mark.parametrize(
    "text",
    [
        "# one\nstacking: batched  # two\n# three\nlayout: channels_last\n\n# four\ncpus: 2\n",
        "# one\n---\n# two\ncpus: 2  # three\nstacking:\n# four\n",
        "stack_size: 1 # one\nreplay: none\n# two\ntuned:\ncpus: 2\n# three\nlayout: x\n# four\n",
    ],
)
def test_a_choice_that_is_left_to_the_engine_is_removed_but_no_comment_is(tmp_path, text):
    (path := tmp_path / "site.yaml").write_text(text)
    for _ in range(2):
        write_tuning(path, TUNED)
        assert read_mapping(path).keys() == {"cpus", "stack_size", "replay", "tuned"}
        lines = path.read_text().splitlines()
        comments = [line.partition("# ")[2] for line in lines if "#" in line]
        assert comments == ["one", "two", "three", "four"]


def test_every_other_value_keeps_its_spelling(tmp_path):
    text = (
        "account: 0012\nqos: 1E3\npartition: True\nconstraint: +1_0.50\ncpus: &n 2\ngpus: *n\n"
        "sbatch: {reservation: 2024.10, begin: 2024-01-05T10:00:00, deadline: 1:30:00}\n"
    )
    (path := tmp_path / "site.yaml").write_text(text)
    write_tuning(path, TUNED)
    assert path.read_text().replace("'", "").startswith(text)
