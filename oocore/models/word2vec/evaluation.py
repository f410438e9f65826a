"""Scoring vectors on word pairs and analogies, by gensim's conventions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oocore.errors import OocoreError
from oocore.models.matching import first_places
from oocore_kernels.arrays import Array

_SCORES_AT_ONCE = 2**24


class Examinee:
    """Unit vectors to be scored. With `any_case`, the first of the keys that differ only in case stands for all."""

    def __init__(self, keys: Sequence[str], units: Array, any_case: bool) -> None:
        self._fold, self._units = str.upper if any_case else str, units
        folded = list(map(self._fold, keys))
        self._rows = first_places(folded)
        self._leaders = np.array([self._rows[key] for key in folded])

    def _find(self, words: Sequence[str]) -> list[int]:
        return [self._rows.get(self._fold(word), -1) for word in words]

    def correlations(self, pairs: list[tuple[str, str, float]], count_unknown: bool) -> tuple[Any, Any, float]:
        import scipy.stats  # It takes half a second.

        rows, gold = np.array([self._find(pair[:2]) for pair in pairs]), np.array([pair[2] for pair in pairs])
        known = (rows >= 0).all(axis=1)
        if known.sum() < 2:
            raise OocoreError(f"Only {known.sum()} of the {len(pairs):,} pairs are in the vocabulary.")
        cosines = np.einsum("ij,ij->i", self._units[rows[:, 0]], self._units[rows[:, 1]]) * known
        samples = gold[known | count_unknown], cosines[known | count_unknown]
        return scipy.stats.pearsonr(*samples), scipy.stats.spearmanr(*samples), float(100 * (1 - known.mean()))

    def analogies(
        self, sections: list[tuple[str, list[list[str]]]], count_unknown: bool
    ) -> tuple[float, list[dict[str, Any]]]:
        results: list[dict[str, Any]] = []
        for name, questions in sections:
            rows = np.array([self._find(question) for question in questions], int).reshape(-1, 4)
            known, right = (rows >= 0).all(axis=1), np.zeros(len(rows), bool)
            right[known] = self._answers(rows[known]) == rows[known, 3]
            asked = [tuple(map(self._fold, question)) for question in questions]
            groups = {"correct": right, "incorrect": ~right & (known | count_unknown)}
            results.append(
                {"section": name}
                | {kind: [asked[at] for at in np.flatnonzero(chosen)] for kind, chosen in groups.items()}
            )
        correct, incorrect = (
            [item for result in results for item in result[kind]] for kind in ("correct", "incorrect")
        )
        total = {"section": "Total accuracy", "correct": correct, "incorrect": incorrect}
        return len(correct) / max(len(correct) + len(incorrect), 1), [*results, total]

    def _answers(self, questions: Array) -> Array:
        answers, step = [np.zeros(0, int)], max(_SCORES_AT_ONCE // len(self._units), 1)
        for start in range(0, len(questions), step):
            a, b, c, _ = questions[start : start + step].T
            scores = (self._units[b] + self._units[c] - self._units[a]) @ self._units.T
            for given in (a, b, c):
                scores[self._leaders == given[:, None]] = -np.inf
            answers.append(self._leaders[scores.argmax(axis=1)])
        return np.concatenate(answers)
