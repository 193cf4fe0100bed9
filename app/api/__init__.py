"""All that the commands call. `disbench` offers a few of these names to Python users.

A name's module is imported when the name is first used. So a command loads only what it needs,
as long as it writes `api.name(...)` and does not import the name.
"""
# ruff: noqa: F401
# mypy: implicit-reexport

from typing import TYPE_CHECKING

from disbench.lazy import lazy_exports

if TYPE_CHECKING:
    from importlib.metadata import version

    from disbench.api.components import Plugin, components_by_kind
    from disbench.api.data import OwnOptions, draw_dataset, import_any, list_datasets
    from disbench.api.running import choose_target, follow_to_end, submit
    from disbench.api.scores import score_file
    from disbench.api.server import watch_server
    from disbench.api.sharing import export_bundle, import_bundle
    from disbench.api.status_text import log_parts, status_notes
    from disbench.api.stored import (
        collect,
        export_to_tensorboard,
        read_history,
        show_run,
        stored_name,
        study_statuses,
        write_report,
        write_study_report,
    )
    from disbench.api.sweeps import cancel, retry
    from disbench.api.tidying import cleaning, deletion, finish_interrupted, renaming
    from disbench.api.watcher import watching
    from disbench.api.waves import adding_seeds, largest_plan, plan_so_far
    from disbench.benchmark.components import Settings
    from disbench.benchmark.datasets.catalog import data_folder
    from disbench.benchmark.datasets.importing import DownloadFailed, ImportResult, fetch_dataset
    from disbench.reports.run_facts import (
        headline,
        remarks,
        score_rows,
        scores_by_step,
        setting_rows,
        step_rows,
    )
    from disbench.storage.exchange.importers.dlib.results import read_dlib
    from disbench.storage.exchange.importers.findings import Findings
    from disbench.storage.exchange.importers.storing import check_study_name
    from disbench.storage.exchange.importers.storing import store as store_imported
    from disbench.storage.exchange.importers.table import read_score_table
    from disbench.storage.index.sql import answering, read_schema
    from disbench.storage.workspace.folder import Workspace
    from disbench.studies.dispatch.driver import Driver
    from disbench.studies.dispatch.estimate import estimate
    from disbench.studies.dispatch.slurm.cluster import Cluster
    from disbench.studies.dispatch.slurm.driver_jobs import detached_note
    from disbench.studies.dispatch.slurm.profile import load_profile, profile_path
    from disbench.studies.dispatch.slurm.remote_call import NoAnswer
    from disbench.studies.dispatch.slurm.site import briefly
    from disbench.studies.dispatch.status import Status
    from disbench.studies.dispatch.target import Placement
    from disbench.studies.doctor import examine
    from disbench.studies.launch import launch
    from disbench.studies.planning.claims import resolve_claims
    from disbench.studies.planning.edits import warn_if_edited
    from disbench.studies.planning.planner import Plan, plan_study
    from disbench.studies.planning.study_file import StudyFile, write_starter_files
    from disbench.studies.planning.study_file import load_study as read_study
    from disbench.studies.search.driver import describe_winners, launch_search
    from disbench.studies.search.optuna_storage import optuna_address, optuna_name
    from disbench.studies.search.planning import plan_search
    from disbench.studies.tidying.command import Tidying
    from disbench.studies.tune import Tuning, save_tuning, tune
else:
    __getattr__ = lazy_exports(__name__)
