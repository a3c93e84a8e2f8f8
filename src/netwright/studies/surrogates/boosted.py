"""The paper's surrogate: AdaBoost, which learns from and predicts over each network's aliases."""

import numpy as np


class BoostedTrees:
    """Rows have the shape (networks, encodings of each, columns)."""

    def __init__(self, rows: np.ndarray, scores: np.ndarray, trees: int, seed: int) -> None:
        from sklearn.ensemble import AdaBoostRegressor  # a second to import, which other methods are spared

        self._model = AdaBoostRegressor(n_estimators=trees, random_state=seed % 2**32)
        self._model.fit(rows.reshape(-1, rows.shape[2]), np.repeat(scores, rows.shape[1]))

    def predict(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean over each network's encodings, and their spread, which the paper calls confidence."""
        predictions = self._model.predict(rows.reshape(-1, rows.shape[2])).reshape(rows.shape[:2])
        # Measured from the first, so that equal predictions have a spread of exactly zero.
        return predictions.mean(axis=1), (predictions - predictions[:, :1]).std(axis=1)
