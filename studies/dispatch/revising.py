"""The driver of a study whose next revision depends on its results."""

from disbench.studies.dispatch.driver import Driver
from disbench.studies.dispatch.slurm.sweep import load_sweep


class RevisingDriver(Driver):
    """A subclass stores the revisions in `look`, and follows each."""

    def follow(self, revision: int) -> None:
        """All these revisions are one sweep, which keeps the code that it began with."""
        sweep = load_sweep(self.workspace, self.study)
        if sweep and sweep.revision == self.revision != revision:
            sweep.revision = revision
            sweep.save(self.workspace)
        self.revision = revision
