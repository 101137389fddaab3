"""Which precision a language model can score in: plain bf16 ruins some models' ranking, and nothing fails."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from curation_platform.models.hardware import LossPrecision
from curation_platform.models.loss import Scorer
from curation_platform.models.vocabulary import Ids


def probed_precision(
    scorer_in: Callable[[LossPrecision], Scorer], rows: Ids, sizes: NDArray[np.int64]
) -> LossPrecision:
    """The fastest that ranks these rows, by their loss a byte, as fp32 does."""
    exact = scorer_in("fp32").row_nats(rows) / sizes
    tried: tuple[LossPrecision, ...] = "bf16", "bf16 head"
    return next((one for one in tried if keeps_ranking(scorer_in(one).row_nats(rows) / sizes, exact)), "fp32")


def keeps_ranking(fast: NDArray[np.float64], exact: NDArray[np.float64]) -> bool:
    """Errors of 3% of the spread between texts leave a rank correlation of about 0.9995."""
    spread = np.subtract(*np.quantile(exact, [0.75, 0.25])) / 1.35
    return bool(np.std(fast - exact) <= 0.03 * spread)
