import numpy as np

from netwright.report.thresholds import abstentions, alarms


def test_a_threshold_gives_the_wanted_recall_on_validation_and_is_measured_on_test():
    validation = np.linspace(0.01234, 0.96234, 20)
    rows = alarms(0, validation, np.array([0.05, 0.15, 0.5, 0.9]), np.array([0.001, 0.02, 0.07, 0.3, 0.0]))
    assert [row.threshold for row in rows] == [0.212, 0.112, 0.0623, 0.0123]
    assert [(validation >= row.threshold).mean() for row in rows] == [0.8, 0.9, 0.95, 1]
    assert [(row.recall, row.false_alarms) for row in rows] == [
        (0.5, 0.2),
        (0.75, 0.2),
        (0.75, 0.4),
        (1, 0.6),
    ]


def test_abstaining_trades_answers_for_accuracy():
    rows = abstentions(np.array([0.4, 0.6, 0.85, 0.96]), np.array([True, False, True, True]))
    assert [(row.answered, row.accuracy) for row in rows[::2]] == [(0.75, 2 / 3), (0.5, 1), (0.25, 1)]
    assert rows[-1].accuracy is None
