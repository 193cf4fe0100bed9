"""The commented study and profile that `disbench init` writes."""

from importlib.resources import files
from pathlib import Path

from disbench.benchmark.errors import InputError


def write_starter_files(folder: Path) -> list[Path]:
    """Writes those that the folder lacks, and returns them."""
    starters = sorted(files("disbench.studies").joinpath("shipped/starter").iterdir(), key=str)
    missing = [starter for starter in starters if not (folder / starter.name).exists()]
    if not missing:
        names = " and ".join(str(folder / starter.name) for starter in starters)
        raise InputError(f"{names} are already there. Name another folder: disbench init DIR")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for starter in missing:
            (folder / starter.name).write_bytes(starter.read_bytes())
    except OSError as error:
        raise InputError(
            f"cannot write to {folder} ({error.strerror}). Name another folder."
        ) from None
    return [folder / starter.name for starter in missing]
