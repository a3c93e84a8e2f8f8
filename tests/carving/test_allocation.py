from dataclasses import replace

import pytest
import torch
from photos import shape_images

from netwright.architectures.limits import Limits
from netwright.architectures.parents import PARENTS, SMALL
from netwright.carving.allocation import allocated, gene_errors
from netwright.carving.defaults import evenly_thinned
from netwright.carving.ordering import ordered
from netwright.carving.score import CarvedScore, logits
from netwright.carving.sensitivity import cut_errors
from netwright.carving.space import CarvedSpace, can_carve
from netwright.networks.mobile import folded
from netwright.networks.regression import rows
from netwright.networks.weights import load_pretrained
from netwright.training.adapt import some_images, with_new_classifier

TRAIN, UNSEEN = shape_images(150), shape_images(45, seed=1)
IMAGES = some_images(TRAIN, 64)


@pytest.fixture(scope="module")
def adapted():
    return folded(with_new_classifier(load_pretrained(SMALL.name)[1], 3, 64, TRAIN, seed=0))


@pytest.fixture(scope="module")
def parent(adapted):
    return ordered(adapted, IMAGES)


@pytest.fixture(scope="module")
def space(parent):
    return CarvedSpace(parent.architecture, (64,))


@pytest.fixture(scope="module")
def errors(parent):
    return cut_errors(parent, IMAGES)


def test_turning_the_first_stage_keeps_the_parents_function(adapted, parent):
    torch.testing.assert_close(logits(parent, UNSEEN), logits(adapted, UNSEEN), atol=2e-3, rtol=0)


def test_a_predicted_error_is_near_the_real_one(parent, errors):
    last, kept = len(parent.blocks) - 1, 40
    features = parent.blocks(parent.stem(parent.standardise(IMAGES)))
    known = torch.nn.functional.pad(rows(features)[:, :kept], (0, 1), value=1)
    guessed = known @ torch.linalg.lstsq(known, rows(features)).solution
    cut = guessed.view_as(features.movedim(1, -1)).movedim(-1, 1)
    change = (parent.head(cut) - parent.head(features)).mean((2, 3))
    assert errors["output", last][kept] == pytest.approx(float(change.square().sum(1).mean()), rel=0.4)


def test_identical_images_give_finite_errors(parent):
    errors = cut_errors(parent, torch.full((5, 3, 32, 32), 0.5))
    assert all(torch.tensor(each).isfinite().all() for each in errors.values())


def test_the_allocated_network_fits_and_beats_the_evenly_thinned_one(parent, space, errors):
    limits = Limits({"madds": 0.5 * parent.architecture.cost().madds})
    thinned = evenly_thinned(space, limits)[0]
    found = allocated(space, limits, gene_errors(space, errors), thinned)
    score = CarvedScore(space.decode, parent, TRAIN, UNSEEN, torch.float32, torch.device("cpu"))
    assert 0.9 < limits.share_used(space.decode(found)) <= 1
    assert score(found)[0] > score(thinned)[0]


def test_the_harmless_cut_comes_first_and_an_unreachable_limit_gives_none(space):
    whole = space.extreme(largest=True)
    errors = {"hidden4.1": {320: 1.0, 576: 0.0}, "hidden4.2": {320: 0.1, 576: 0.0}}
    madds = space.decode(whole).cost().madds
    assert allocated(space, Limits({"madds": madds - 1}), errors, whole) == whole | {"hidden4.2": 320}
    assert allocated(space, Limits({"madds": madds / 2}), errors, whole) is None


@pytest.mark.parametrize("name", PARENTS)
def test_a_cut_stem_can_be_carved(name):
    space = CarvedSpace(PARENTS[name].architecture, (64,))
    assert can_carve(space.decode(space.extreme(largest=False)), space.parent)
    assert ("stem" in space.genes) != space.parent.stages[0][0].residual
    assert "stem" not in replace(space, cuts_stem=False).genes
