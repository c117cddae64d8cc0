"""A way of proposing stories to a search."""

from abc import ABC, abstractmethod

from redquake_chaos.execute.setup import Run
from redquake_core.chaos import ChaosResult, ChaosStory


class Strategy(ABC):
    """It draws on its seed and on the runs that it is shown, and never on a clock."""

    share: float  # of the search's work, against the others that have something to propose

    @abstractmethod
    def propose(self) -> ChaosStory | None:
        """None if it has nothing for now. It is asked again before the last story has run."""

    def learn(self, run: Run, proposed: ChaosStory | None) -> None:  # noqa: B027
        """Every run is shown. `proposed` is this strategy's story, if the run came of one."""

    def add_to(self, result: ChaosResult) -> None:  # noqa: B027
        """Say what it covered."""
