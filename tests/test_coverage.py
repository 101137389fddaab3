import math
from collections import Counter

import numpy as np
import pytest
from corpus import article

from curation_platform.scoring.coverage import coverage, fit_course


def grams(text):
    padded = "\0" * 5 + text
    return Counter(padded[end - order : end] for order in (2, 4, 6) for end in range(6, len(padded) + 1))


def test_the_first_gain_is_the_formulas():
    target, text = "abcabc", "abcx abc"
    wanted, held = grams(target), grams(text)
    gain = sum(count / wanted.total() * math.log(1 + held[gram] / 0.3) for gram, count in wanted.items())
    assert coverage(fit_course([target], [text, "zzzz"]), [text, "zzzz", ""]) == pytest.approx([1e6 * gain / 8, 0, 0])


def test_the_top_holds_both_kinds_that_the_target_has_and_no_other_text_changes_a_score():
    target = [article(n, "wanted") for n in range(45)] + [article(n, "other") for n in range(5)]
    pool = [article(100 + n, "wanted" if n % 2 else "other") for n in range(400)] + ["1234 5678 " * 80] * 20
    course = fit_course(target, [text for at, text in enumerate(pool) if at % 4 < 2])
    scores = coverage(course, pool)
    best = np.argsort(-scores)[:100]
    assert best.max() < 400 and 0.6 < np.mean(best % 2) < 0.97
    assert 0.3 < np.mean(best % 4 < 2) < 0.7  # Sampled or not makes no difference.
    assert coverage(course, pool[7:9]).tolist() == scores[7:9].tolist()
