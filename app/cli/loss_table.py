"""What `status` prints of loss terms, and of runs that have diverged or collapsed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from disbench.api.messages import count
from disbench.cli.terminal import table_text

if TYPE_CHECKING:
    from disbench.studies.dispatch.losses import Alert, SettingLosses

_COLUMNS = ("loss", "reconstruction_loss", "kl")  # most methods report these
_MAX_ALERT_LINES = 6
_PROBLEMS = {"diverged": "diverged", "collapsed": "with all latents collapsed"}


def alert_lines(alerts: Sequence["Alert"]) -> list[str]:
    """A line for each setting and problem."""
    groups = defaultdict(list)
    for alert in alerts:
        groups[alert.setting, alert.problem].append(alert)
    lines = []
    for (setting, problem), (first, *others) in list(groups.items())[:_MAX_ALERT_LINES]:
        step = "" if first.step is None else f" at step {first.step:,}"
        example = f"{'such as ' * bool(others)}{first.run_id}{step}"
        lines.append(f"{setting}: {count(1 + len(others), 'run')} {_PROBLEMS[problem]} ({example})")
    if len(groups) > len(lines):
        totals = Counter(alert.problem for alert in alerts).items()
        sums = " and ".join(f"{count(n, 'run')} {_PROBLEMS[problem]}" for problem, n in totals)
        lines.append(f"In all: {sums}. `status --json` lists them.")
    return lines


def loss_lines(losses: Sequence["SettingLosses"], most: int) -> list[str]:
    """A table of at most that many settings."""
    if not losses:
        return []
    shown = losses[:most]
    columns = [name for name in _COLUMNS if any(name in each.terms for each in shown)]
    rows = [
        [
            each.setting,
            f"{each.runs:,}",
            f"{each.step:,}/{each.steps:,}",
            *(_number(each.terms[name]) if name in each.terms else "" for name in columns),
            " ".join(f"{k}={_number(v)}" for k, v in each.terms.items() if k not in columns),
        ]
        for each in shown
    ]
    lines = table_text(rows, ["setting", "runs", "step", *columns, ""]).splitlines()
    if hidden := len(losses) - len(shown):
        lines.append(f"`status --json` has {count(hidden, 'more setting')}.")
    return lines


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
