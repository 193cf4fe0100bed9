"""Other jobs' pace says nothing of how long an encoder takes."""

from disbench.storage.index.collector import reading
from disbench.storage.index.study_view import StudyView
from disbench.studies.dispatch.status import study_status
from disbench.studies.launch import launch
from support.studies import Inline, do_job, tiny_plan


def test_no_time_left_is_given_while_an_encoder_runs(workspace):
    target, plan = Inline(hold=True), tiny_plan(methods=[], encoders=["pixel_pca", "true_factors"])
    driver = launch(plan, workspace, target, retry=True)
    driver.advance()
    do_job(target.held[0])
    driver.advance()
    with reading(workspace) as db:
        found = study_status(workspace, StudyView.of(db, "tiny")).progress(workspace)
    assert (len(target.held), found.share, found.seconds_left) == (2, 0.5, None)
