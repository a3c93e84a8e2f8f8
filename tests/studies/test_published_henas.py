from collections import Counter

import numpy as np
import pytest
from studies.study_samples import SMALL_PAPER, accuracy, stack

from netwright import Space, Study
from netwright.architectures.ofa import PaperSpace
from netwright.studies.published_henas import PaperHenas


def test_the_published_schedule_makes_445_evaluations_and_one_to_end_on():
    paper = PaperSpace()
    options = {"trees": 2, "population": 100}
    study = Study(Space(paper.genes, unused=paper.unused), "henas-paper", options=options)
    study.optimize(lambda each: paper.decode(each).cost().params)
    assert list(Counter(trial.batch for trial in study.trials).values()) == [100, 69, 69, 69, 69, 69, 1]
    assert np.mean([t.score for t in study.trials[100:]]) > np.mean([t.score for t in study.trials[:100]])
    assert study.ask() == []


def test_a_round_waits_for_all_its_results():
    study = Study(stack(), "henas-paper", options=SMALL_PAPER)
    *others, last = study.ask(100)
    for candidate in others:
        study.tell(candidate, accuracy(candidate))
    assert study.ask() == []
    study.tell(last, accuracy(last))
    assert len(study.ask(100)) == SMALL_PAPER["best"] + SMALL_PAPER["uncertain"]


def test_aliases_differ_in_unused_genes_only():
    space = stack()
    point = space.locate((1, 3, 2, 1, 0, 0, 0, 0, 0))
    (codes,) = PaperHenas(one_hot=False).encode(space, [point]).astype(int).tolist()
    assert tuple(codes[0]) == point.code and len(codes) == 11 and len(set(map(tuple, codes))) > 8
    assert {space.identify(tuple(code))[1] for code in codes} == {point.key}
    (rows,) = PaperHenas().encode(space, [point])
    assert [np.flatnonzero(row).tolist() for row in rows] == (
        np.cumsum([0, *space.sizes[:-1]]) + codes
    ).tolist()
    assert PaperHenas(augmentation=False).encode(space, [point]).shape == (1, 1, space.sizes.sum())


def test_only_networks_with_unused_genes_are_uncertain():
    space, generator = stack(), np.random.default_rng(0)
    points = list(map(space.locate, space.sample(60, generator)))
    scores = np.array([accuracy(space.decode(point.code)) for point in points])
    _, spread = PaperHenas(trees=20).fit(space, points, scores, generator)(points)
    full = np.array([point.code[0] == 3 for point in points])
    assert not spread[full].any() and spread[~full].any()


@pytest.mark.parametrize("switch", ["confidence", "augmentation"])
def test_without_the_pool_its_share_goes_to_the_best(switch):
    def second_round(**switches):
        options = SMALL_PAPER | {"initial": 40, "population": 60, "uncertain": 4, "trees": 20} | switches
        (study := Study(stack(), "henas-paper", options=options)).optimize(accuracy, 47)
        assert study.waiting == 0
        return [trial.predicted for trial in study.trials[40:]]

    with_pool, without = second_round(), second_round(**{switch: False})
    assert without == sorted(without, reverse=True)
    assert with_pool != sorted(with_pool, reverse=True)
