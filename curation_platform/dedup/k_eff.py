"""The effective size of a pool of documents."""

from typing import NamedTuple


class KEff(NamedTuple):
    """With a 95% interval. Where only a bound is known, the estimate and the other end are None."""

    estimate: float | None
    low: float | None
    high: float | None

    @property
    def known(self) -> float:
        return self.estimate or self.high or self.low or 1.0

    @property
    def bound(self) -> str:
        return "about" if self.estimate else "at most" if self.high else "at least"
