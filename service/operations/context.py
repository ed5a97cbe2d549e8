"""What an operation may use."""

from dataclasses import dataclass

from service.core.run import Run
from service.operations.admission import Claim
from service.registry.replies import Receipts
from service.registry.store import Registry
from service.settings import Settings


@dataclass
class Context:
    settings: Settings
    registry: Registry
    claim: Claim
    receipts: Receipts | None = None
    cancelled: bool = False
    progress: float = 0.0

    def run(self, seed: int | None = 0, start: float = 0.0, end: float = 1.0) -> Run:
        """Each stage gets fresh random numbers, so it does not depend on which stages came before."""

        def advance(share: float) -> None:
            self.progress = max(self.progress, start + share * (end - start))

        advance(0)
        return Run(seed or 0, lambda: self.cancelled, advance)
