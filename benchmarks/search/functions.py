"""Continuous and mixed problems. Each gives its genes and a loss, whose least value is 0 where it is known.

No optimum lies at a corner or at the centre, where a method could find it by habit.
"""

from functools import cache

import numpy as np

from netwright import Float, Int

HARTMANN_WEIGHTS = np.array([1.0, 1.2, 3.0, 3.2])
HARTMANN_WIDTHS = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
HARTMANN_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def _in_box(dimensions: int, low: float, high: float, function):
    genes = {f"x{axis}": Float(low, high) for axis in range(dimensions)}
    return genes, lambda candidate: float(function(np.array([candidate[gene] for gene in genes])))


def _hartmann(x: np.ndarray) -> float:
    return 3.322368 - HARTMANN_WEIGHTS @ np.exp(-(HARTMANN_WIDTHS * (x - HARTMANN_CENTRES) ** 2).sum(axis=1))


def _ackley(x: np.ndarray) -> float:
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2))) - np.exp(np.mean(np.cos(2 * np.pi * x)))


def _rosenbrock(x: np.ndarray) -> float:
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def _levy(x: np.ndarray) -> float:
    w = (x + 3) / 4
    inner = ((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)).sum()
    return np.sin(np.pi * w[0]) ** 2 + inner + (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)


def _branin(candidate) -> float:
    """Branin's function, moved and raised by a category, beside a whole number and a rate."""
    shift, rise = {"a": (2, 3), "b": (0, 0), "c": (-2, 1), "d": (1, 8)}[candidate["kind"]]
    x, y = candidate["x"] + shift, candidate["y"]
    valley = (y - 5.1 * (x / 2 / np.pi) ** 2 + 5 * x / np.pi - 6) ** 2 + 10 * (1 - 1 / 8 / np.pi) * np.cos(x)
    rest = (candidate["count"] - 4) ** 2 / 5 + (np.log10(candidate["rate"]) + 3.3) ** 2
    return valley + 10 - 0.397887 + rise + rest


def _training(candidate) -> float:
    """Like a validation loss: the best rate depends on the optimiser and the batch, with a wall past it."""
    rate, rise = {"sgd": (-1.3, 0.05), "adam": (-3.0, 0.0), "rmsprop": (-3.4, 0.1)}[candidate["optimiser"]]
    fast = np.log10(candidate["rate"]) - rate - np.log10(candidate["batch"] / 64) / 2
    capacity = np.log(candidate["width"] / 180) ** 2 / 12 + (candidate["depth"] - 3) ** 2 / 50
    dropout = candidate["dropout"] - 0.15 - np.log(candidate["width"] / 180) / 20
    activation = {"relu": 0.02, "gelu": 0.0, "tanh": 0.12}[candidate["activation"]]
    noise = np.log(candidate["batch"] / 48) ** 2 / 60
    return min(np.expm1(fast) - fast, 4) / 2 + capacity + 2 * dropout**2 + activation + rise + noise


@cache
def _halves(name: str) -> list[np.ndarray]:
    from sklearn import datasets, model_selection

    inputs, targets = getattr(datasets, f"load_{name}")(return_X_y=True)
    return model_selection.train_test_split(inputs, targets, train_size=250, random_state=0)


def _svc(candidate) -> float:
    """Per cent wrong of 600 digits."""
    from sklearn.svm import SVC

    train, test, labels, answers = _halves("digits")
    model = SVC(**candidate, max_iter=2000).fit(train / 16, labels)
    return 100 * np.mean(model.predict(test[:600] / 16) != answers[:600])


def _boosting(candidate) -> float:
    """The root mean square error on 192 patients."""
    from sklearn.ensemble import GradientBoostingRegressor

    train, test, targets, answers = _halves("diabetes")
    model = GradientBoostingRegressor(**candidate, random_state=0).fit(train, targets)
    return np.sqrt(np.mean((model.predict(test) - answers) ** 2))


FUNCTIONS = {
    "hartmann-6": _in_box(6, 0, 1, _hartmann),
    "ackley-4": _in_box(4, -10, 25, _ackley),
    "rosenbrock-4": _in_box(4, -2, 2, _rosenbrock),
    "levy-5": _in_box(5, -10, 6, _levy),
    "branin-mixed": (
        {
            "x": Float(-5, 10),
            "y": Float(0, 15),
            "kind": list("abcd"),
            "count": Int(1, 12),
            "rate": Float(1e-5, 1, log=True),
        },
        _branin,
    ),
    "training-mixed": (
        {
            "optimiser": ["sgd", "adam", "rmsprop"],
            "activation": ["relu", "gelu", "tanh"],
            "rate": Float(1e-5, 1, log=True),
            "batch": Int(8, 512, log=True),
            "width": Int(16, 1024, log=True),
            "depth": Int(1, 8),
            "dropout": Float(0, 0.7),
        },
        _training,
    ),
    "svc-digits": (
        {
            "kernel": ["rbf", "poly", "sigmoid"],
            "C": Float(1e-3, 1e3, log=True),
            "gamma": Float(1e-5, 10, log=True),
            "degree": Int(1, 6),
            "coef0": Float(-2, 2),
        },
        _svc,
    ),
    "boosting-diabetes": (
        {
            "n_estimators": Int(5, 50, log=True),
            "learning_rate": Float(0.01, 1, log=True),
            "max_depth": Int(1, 6),
            "min_samples_leaf": Int(1, 60, log=True),
            "subsample": Float(0.2, 1),
            "max_features": ["sqrt", None],
        },
        _boosting,
    ),
}
FITTED = "svc-digits", "boosting-diabetes"  # their losses are rough, and their least values unknown
