"""search: tune a method's settings with Optuna."""

from typing import Annotated

import typer

from disbench.cli.options import ClusterOption, SetOption, WorkspaceOption
from disbench.cli.running import choose_target, wait_for
from disbench.cli.terminal import count, say, say_outcome, trials_line


def search(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A study file with a search: block.")],
    cluster: ClusterOption = None,
    overrides: SetOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Search for the best settings, run them on fresh seeds, then write the report.

    Ctrl-C stops cleanly, and the same command resumes.
    """
    from disbench.studies.planning.study_file import load_study

    content = load_study(file, overrides or ())
    from disbench.api.stored import write_study_report
    from disbench.benchmark.datasets.catalog import data_folder
    from disbench.storage.workspace.folder import Workspace
    from disbench.studies.search.driver import launch_search
    from disbench.studies.search.optuna_storage import optuna_address, optuna_name
    from disbench.studies.search.outcome import describe_winners
    from disbench.studies.search.planning import plan_search

    planned, place = plan_search(content, data_folder()), Workspace.locate(workspace)
    name, seeds = content.name, count(len(planned.seeds), "seed")
    with launch_search(planned, place, choose_target(cluster)) as driver:
        say(f"{name}: {count(planned.file.trials, 'trial')} of {seeds}, in {place.root}")
        address = f"study_name={optuna_name(name)!r}, storage={optuna_address(place)!r}"
        say(f"In Python: optuna.load_study({address})")
        outcome = wait_for(driver, on_cluster=cluster is not None)
    summary = outcome.search
    assert summary
    say(f"{trials_line(summary)}.")
    say_outcome(driver.jobs_sent, outcome)
    if not (summary.winners or summary.gave_up or outcome.cancelled):
        say(f"No trial is complete, so there is no winner. The last: {summary.trials[-1].reason}")
    for line in [] if outcome.cancelled else describe_winners(planned, place):
        print(line, flush=True)
    print(write_study_report(place, name))
    if outcome.failures or outcome.cancelled or not summary.winners:
        raise typer.Exit(1)
