"""Times the phases of an attempt from its reports of progress. It imports no torch."""

from collections.abc import Callable

from disbench.storage.workspace.records import Pace

TRAINING_SHARE = 0.9  # of a run's work, for progress; scoring is the rest


def split_share(share: float, trains: bool) -> tuple[float, float]:
    """How much of a run's training and of its scoring is done, each from 0 to 1."""
    if not trains:
        return 1, share
    return min(1, share / TRAINING_SHARE), max(0, (share - TRAINING_SHARE) / (1 - TRAINING_SHARE))


class Stopwatch:
    """The time since the last report goes to the phase that the next report ends."""

    def __init__(self, clock: Callable[[], float]) -> None:
        """`clock` gives the seconds since the attempt began."""
        self._clock = clock
        self._mark = 0.0
        self._pace = Pace()
        self._done: dict[str, tuple[float, float]] = {}
        self._under_way: set[str] = set()

    def note(self, run_id: str, trained: float, scored: float, is_scoring: bool) -> None:
        """`is_scoring` says that the run's training is over, perhaps because it diverged."""
        before, pace = self._done.get(run_id), self._pace
        self._done[run_id] = trained, scored
        if before is None:
            pace.starting_seconds += self._lap()
        elif is_scoring:  # the steps that a diverged run skips took no time, and are not counted
            pace.scoring_seconds += self._lap()
            pace.scored += scored - before[1]
        elif trained > before[0] and run_id not in self._under_way:  # the first steps compile
            pace.starting_seconds += self._lap()
            self._under_way.add(run_id)
        elif trained > before[0]:
            pace.training_seconds += self._lap()
            pace.trained += trained - before[0]

    def read(self) -> Pace:
        pace, done = self._pace.model_copy(), list(self._done.values())
        if done and all(trained > 1 - 1e-9 for trained, _ in done):
            pace.scoring_seconds += self._clock() - self._mark
        return pace

    def _lap(self) -> float:
        before, self._mark = self._mark, self._clock()
        return self._mark - before
