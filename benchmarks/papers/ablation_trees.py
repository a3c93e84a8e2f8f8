"""The paper's surrogate by matrix products, so that its ablations take minutes and not hours.

This is AdaBoost.R2 with trees of depth 3, drawing the same samples as scikit-learn does. It differs only
where two splits of a sample are equally good.
"""

import numpy as np

from netwright.studies.surrogates.boosted import BoostedTrees

DEPTH = 3


class QuickTrees(BoostedTrees):
    def __init__(self, rows: np.ndarray, scores: np.ndarray, trees: int, seed: int) -> None:
        self._model = _Booster(
            rows.reshape(-1, rows.shape[2]), np.repeat(scores, rows.shape[1]), trees, seed % 2**32
        )


def _grow(tests: np.ndarray, targets: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each inner node's test, level after level, and each leaf's mean."""
    node, chosen, sums = np.zeros(len(tests), int), [], np.stack([counts, counts * targets])
    for level in range(DEPTH):
        own = sums[:, None] * (node == np.arange(2**level)[:, None])
        right = (own.reshape(-1, len(tests)) @ tests).reshape(2, 2**level, -1)
        left = own.sum(2, keepdims=True) - right
        chosen.append(sum(total**2 / np.maximum(count, 1) for count, total in (left, right)).argmax(1))
        node = 2 * node + tests[np.arange(len(tests)), chosen[-1][node]].astype(int)
    count, total = (np.bincount(node, each, 2**DEPTH) for each in sums)
    return np.concatenate(chosen), total / np.maximum(count, 1)


def _leaves(tests: np.ndarray, nodes: np.ndarray, at: int = 0) -> np.ndarray:
    """Trees × rows, from tests × rows and trees × nodes."""
    if at >= 2**DEPTH - 1:
        return np.uint8(at - 2**DEPTH + 1)
    left, right = (_leaves(tests, nodes, 2 * at + side) for side in (1, 2))
    return left + tests[nodes[:, at]] * (right - left)


class _Booster:
    def __init__(self, rows: np.ndarray, scores: np.ndarray, trees: int, seed: int) -> None:
        self._cuts = np.nonzero(rows.max(0)[:, None] > np.arange(rows.max()))
        tests, random, self._centre = self._tests(rows), np.random.RandomState(seed), scores.mean()
        numbers, targets, grown = tests.T.astype(float, order="C"), scores - self._centre, []
        weights = np.full(len(rows), 1 / len(rows))
        for _ in range(trees):
            random.randint(2**31 - 1)  # scikit-learn's seed for the tree
            counts = np.bincount(random.choice(len(rows), len(rows), p=weights), minlength=len(rows))
            drawn = np.flatnonzero(counts)
            nodes, means = _grow(numbers[drawn], targets[drawn], counts[drawn])
            errors = abs(means[_leaves(tests, nodes[None])[0]] - targets)
            errors /= errors.max()
            if (error := weights @ errors) >= 0.5:
                break
            grown.append((nodes, means, np.log((1 - error) / error)))
            weights = weights * (error / (1 - error)) ** (1 - errors)
            weights = np.maximum(weights / weights.sum(), np.finfo(float).eps)
        self._nodes, means, votes = map(np.array, zip(*grown, strict=True))
        order = means.argsort(None)
        self._ranks = order.argsort().astype(np.int32)
        self._means, self._votes = means.flat[order], (votes / votes.sum()).repeat(2**DEPTH)[order]

    def _tests(self, rows: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((rows[:, self._cuts[0]] > self._cuts[1]).T, np.uint8)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """The weighted median of the trees."""
        medians, firsts = [], 2**DEPTH * np.arange(len(self._nodes))
        for part in np.array_split(rows, -(-len(rows) // 128)):
            ranks = self._ranks[_leaves(self._tests(part), self._nodes).T.copy() + firsts]
            ranks.sort()
            medians.append(ranks[np.arange(len(part)), (self._votes[ranks].cumsum(1) >= 0.5).argmax(1)])
        return self._means[np.concatenate(medians)] + self._centre
