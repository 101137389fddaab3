"""What a few fixed texts show about a sentence model, before it reads a corpus."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

Embed = Callable[[Sequence[str]], NDArray[np.float32]]

_UNRELATED = (
    "The committee met on Tuesday to discuss the budget, but reached no agreement on the new bridge. Two members said "
    "that the cost had doubled since the first estimate, and asked for an outside review. The mayor wants a vote "
    "before the summer, when the old crossing is due to close to lorries and buses.",
    "Soak the beans overnight, then drain them and cover them with fresh water. While they simmer, soften an onion "
    "in olive oil with garlic and a bay leaf. Stir in the tomatoes, season well, and leave the pot on a low heat "
    "until the sauce is thick enough to coat the back of a spoon.",
    "A hash table stores each key in a slot that is computed from the key itself. When two keys want the same slot, "
    "the second moves on to the next free one. Lookups stay fast as long as the table is no more than half full, so "
    "most libraries double its size whenever it reaches that point.",
    "The visitors were a goal down at half time and had barely left their own half. A change of goalkeeper and two "
    "young wingers turned the match, and the equaliser came from a corner in the last minute. Their coach praised "
    "the crowd, and said that the squad would rest before the cup tie on Saturday.",
    "Most people recover from the infection within a week and need only rest and fluids. See a doctor if the fever "
    "lasts more than three days or if it becomes hard to breathe. Antibiotics do not help, because the cause is a "
    "virus, but a yearly vaccine lowers the risk for children and the elderly.",
)
_VARIED = (
    *_UNRELATED[:2],
    "Die Forscher fanden im Eis Spuren eines Vulkanausbruchs, der viertausend Jahre zurückliegt.",
    "今天下午的会议推迟到明天上午九点举行，请大家提前准备好材料。",
    "for index, row in enumerate(table): total += row['price'] * row['count']",
    "Home | About | Contact",
)
_CALIBRATED_GAP = 0.9  # One less the cosine of unrelated web pages, in the model that the thresholds were set on.


def agree(one: Embed, other: Embed) -> bool:
    """Some models lose their meaning in a fast precision, and nothing fails when they do."""
    return bool((one(_VARIED) * other(_VARIED)).sum(axis=1).min() >= 0.995)


def spread(embed: Embed) -> float:
    """How far apart the model puts unrelated texts: 1 for the default model, and near 0.3 for E5."""
    vectors = embed(_UNRELATED)
    cosines = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
    return round(float(np.clip((1 - cosines.mean()) / _CALIBRATED_GAP, 0.01, 1)), 2)
