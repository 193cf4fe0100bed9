"""What `status` prints of loss terms."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from disbench.api.messages import count
from disbench.cli.terminal import table_text

if TYPE_CHECKING:
    from disbench.studies.dispatch.losses import SettingLosses

_COLUMNS = ("loss", "reconstruction_loss", "kl")  # most methods report these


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
