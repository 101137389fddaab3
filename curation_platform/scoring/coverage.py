"""What a document adds to the n-grams of the target that better documents have not covered yet.

After Axelrod's cynical selection: take, again and again, the document that most raises Σ p·log(count + ε) a byte, where
p is the target's share of each n-gram. The other signals value a document alone, and fill a budget with one kind of
text; this one turns to the target's rarer kinds as the common ones are met.

The selection runs once, on a sample, and leaves its counts at each milestone. Any document then scores the gain that it
would have been taken at, so no other document changes its score.
"""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import xxhash
from numba import njit
from numpy.typing import NDArray

_ORDERS = (2, 4, 6)  # Of bytes, which need no tokenizer and keep the signs that words lose.
_BITS = 20
_SMOOTHING = 0.3
_SPARE_CANDIDATES = 50
_NEARLY = 0.99  # Of the best gain is good enough, which spares most second looks.
_OVERTAKEN = 0.8  # Of the best gain that was set aside: the top may all be of one kind, which is now covered.
_MILESTONES = np.r_[0, np.geomspace(0.001, 1, 20)]  # Shares of the sample's bytes.

Counts = NDArray[np.float32]
Grams = tuple[NDArray[np.int32], Counts]  # Which of the target's n-grams a text has, and how often.


class Course(NamedTuple):
    """The sample's selection."""

    places: NDArray[np.int32]  # For each hash, its n-gram of the target, or -1.
    shares: Counts
    counts: Counts  # At each milestone.
    gains: NDArray[np.float64]  # Of the first document after each milestone, or 0.
    sampled: NDArray[np.uint64]  # The sample's texts, hashed and sorted.
    sampled_gains: NDArray[np.float64]


def fit_course(target: Iterable[str], sample: list[str]) -> Course:
    totals = np.zeros(1 << _BITS, np.float32)
    for text in target:
        np.add.at(totals, _hashes(_bytes(text)), np.float32(1))
    places = np.where(totals > 0, np.cumsum(totals > 0) - 1, -1).astype(np.int32)
    shares = totals[totals > 0] / totals.sum()
    tally, counts = np.zeros_like(shares), np.full_like(shares, _SMOOTHING)
    grams, sizes = [_grams(_bytes(text), places, tally) for text in sample], [len(text.encode()) for text in sample]
    taken_at, left, taken, gain = np.zeros(len(sample)), set(range(len(sample))), 0, 0.0

    def gain_of(at: int) -> float:
        return _gain(*grams[at], shares, counts) / max(sizes[at], 1)

    stops: list[tuple[Counts, int]] = []
    for milestone in _MILESTONES * sum(sizes):
        while taken < milestone:
            waiting = sorted((-gain_of(at), at) for at in left)
            # Only those near the top can be taken soon.
            near = np.searchsorted(np.cumsum([sizes[at] for _, at in waiting]), 2 * (milestone - taken))
            waiting, far = waiting[: near + _SPARE_CANDIDATES], waiting[near + _SPARE_CANDIDATES :]
            # Gains only fall, so a document is looked at again only when it comes to the top.
            while waiting and taken < milestone:
                _, at = heapq.heappop(waiting)
                own = gain_of(at)
                if waiting and own < -_NEARLY * waiting[0][0]:
                    heapq.heappush(waiting, (-own, at))
                    continue
                if far and own < -_OVERTAKEN * far[0][0]:
                    break
                counts[grams[at][0]] += grams[at][1]
                taken_at[at] = gain = min(own, gain or own)
                taken += sizes[at]
                left.remove(at)
        stops.append((counts.copy(), len(sample) - len(left)))
    sampled, first = np.unique(np.array([_name(text) for text in sample], np.uint64), return_index=True)
    at_stops, done = zip(*stops, strict=True)
    gains = np.r_[np.sort(taken_at)[::-1], 0][list(done)]
    return Course(places, shares, np.stack(at_stops), gains, sampled, taken_at[first])


def coverage(course: Course, texts: Iterable[str]) -> NDArray[np.float64]:
    """The gain, in nats for each million bytes. A sampled text has the gain that it was taken at."""
    tally, known = np.zeros_like(course.shares), dict(zip(course.sampled.tolist(), course.sampled_gains, strict=True))
    course = course._replace(counts=np.asfortranarray(course.counts))  # An n-gram's counts side by side.
    gains = [known.get(_name(text)) or _taken_at(_bytes(text), course, tally) for text in texts]
    return np.array([1e6 * gain for gain in gains], np.float64)


def _name(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode())


def _bytes(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(text.encode(), np.uint8)


@njit(cache=True)
def _hashes(data: NDArray[np.uint8]) -> NDArray[np.uint32]:
    hashes, window = np.empty((len(data), len(_ORDERS)), np.uint32), np.uint64(0)
    for at, byte in enumerate(data):
        window = window << np.uint64(8) | np.uint64(byte)
        for column, order in enumerate(_ORDERS):
            gram = window << np.uint64(64 - 8 * order) | np.uint64(order)
            hashes[at, column] = (gram ^ gram >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _BITS)
    return hashes.ravel()


@njit(cache=True)
def _grams(data: NDArray[np.uint8], places: NDArray[np.int32], tally: Counts) -> Grams:
    """`tally` is all 0 before and after."""
    found, count = np.empty(len(tally) + 1, np.int32), 0
    for hashed in _hashes(data):
        place = places[hashed]
        if place >= 0:
            found[count] = place
            count += tally[place] == 0
            tally[place] += 1
    found = found[:count].copy()
    times = tally[found]
    tally[found] = 0
    return found, times


@njit(cache=True, error_model="numpy", fastmath=True)
def _gain(grams: NDArray[np.int32], times: Counts, shares: Counts, counts: Counts) -> float:
    total = 0.0
    for at, gram in enumerate(grams):
        total += shares[gram] * np.log(np.float32(1) + times[at] / counts[gram])
    return total


@njit(cache=True, error_model="numpy", fastmath=True)
def _most_gains(grams: NDArray[np.int32], times: Counts, shares: Counts, counts_by_gram: Counts) -> Counts:
    """A bound on the gain at every milestone, for the price of one gain: log(1 + x) ≤ x(6 + x) / (6 + 4x)."""
    totals = np.zeros(counts_by_gram.shape[1], np.float32)
    for at, gram in enumerate(grams):
        share, added, counts = shares[gram], times[at], counts_by_gram[gram]
        for stop in range(len(totals)):
            held = np.float32(6) * counts[stop]
            totals[stop] += share * added * (held + added) / (counts[stop] * (held + np.float32(4) * added))
    return totals * np.float32(1.001)


@njit(cache=True)
def _taken_at(data: NDArray[np.uint8], course: Course, tally: Counts) -> float:
    """Where its falling gain crosses the course's, in logarithms between two milestones."""
    grams, times = _grams(data, course.places, tally)
    needed, size, gain = course.gains, max(len(data), 1), np.inf
    most = _most_gains(grams, times, course.shares, course.counts.T)
    for stop in range(len(needed)):
        if most[stop] >= needed[stop] * size:
            gain = _gain(grams, times, course.shares, course.counts[stop]) / size
            if gain >= needed[stop]:
                break
    if stop == 0 or needed[stop] == 0:
        return min(gain, needed[stop - 1]) if stop else gain
    behind = np.log(needed[stop - 1] * size / _gain(grams, times, course.shares, course.counts[stop - 1]))
    share = behind / max(behind + np.log(gain / needed[stop]), 1e-12)
    return float(needed[stop - 1] ** (1 - share) * needed[stop] ** share)
