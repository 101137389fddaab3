"""Multiple-choice accuracy: the choice whose continuation has the lowest loss a byte."""

from collections.abc import Sequence

import numpy as np

from curation_platform.models.loss import Scorer
from curation_platform.models.vocabulary import BOUNDARY, Vocabulary


def likeliest(
    scorer: Scorer, vocabulary: Vocabulary, context: int, questions: Sequence[Sequence[tuple[str, str]]]
) -> list[int]:
    """A question is a (prompt, continuation) for each choice. A long prompt loses its start."""
    pairs = [pair for choices in questions for pair in choices]
    prompts = vocabulary.encode([prompt.rstrip() for prompt, _ in pairs])
    answers = [ids[:context] for ids in vocabulary.encode([f" {answer.lstrip()}" for _, answer in pairs])]
    wholes, starts = np.full((2, len(pairs), context + 1), BOUNDARY, np.int32)
    for whole, start, prompt, answer in zip(wholes, starts, prompts, answers, strict=True):
        kept = prompt[max(0, len(prompt) + len(answer) - context) :]
        start[1 : len(kept) + 1] = kept
        whole[1 : len(kept) + len(answer) + 1] = np.concatenate([kept, answer])
    distinct, which = np.unique(starts, axis=0, return_inverse=True)
    nats = scorer.row_nats(wholes) - scorer.row_nats(distinct)[which]
    losses = nats / [vocabulary.token_bytes[answer].sum() for answer in answers]
    ends = np.cumsum([len(choices) for choices in questions])
    return [int(own.argmin()) for own in np.split(losses, ends)[:-1]]
