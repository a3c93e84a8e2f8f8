import copy
import pickle

import pytest
import torch
from photos import shape_images

from netwright.carving import carver as carve
from netwright.carving import prefixes
from netwright.carving import score as carved_score
from netwright.carving.ordering import ordered
from netwright.carving.score import CarvedScore, logits
from netwright.carving.space import CarvedSpace
from netwright.networks.mobile import folded
from netwright.networks.regression import importance_order, refit
from netwright.networks.weights import load_pretrained
from netwright.training.adapt import with_new_classifier
from netwright.training.batches import to_unit
from netwright.training.distil import FEATURE_WEIGHT
from netwright.training.hardware import bfloat16_agrees

CPU = torch.device("cpu")
TRAIN, UNSEEN = shape_images(150), shape_images(45, seed=1)


@pytest.fixture(scope="module", params=["mobilenetv3-large", "efficientnet-b0"])
def adapted(request):
    return with_new_classifier(load_pretrained(request.param)[1], 3, 48, TRAIN, seed=0)


@pytest.fixture(scope="module")
def parent(adapted):
    return ordered(adapted, to_unit(next(TRAIN.centred(48, 150))))


@pytest.fixture(scope="module")
def space(parent):
    return CarvedSpace(parent.architecture, (32, 48))


def scorer(parent, space):
    return CarvedScore(space.decode, parent, TRAIN, UNSEEN, torch.float32, CPU)


@pytest.fixture(scope="module")
def score(parent, space):
    return scorer(parent, space)


def test_ordering_keeps_the_parents_function(adapted, parent):
    torch.testing.assert_close(logits(parent, UNSEEN), logits(folded(adapted), UNSEEN), atol=2e-3, rtol=0)


def test_carving_the_whole_parent_gives_the_parent(parent, space, score):
    whole = score.carver.carve(space.decode(space.extreme(largest=True))).model
    torch.testing.assert_close(logits(whole, UNSEEN), logits(parent, UNSEEN), atol=1e-2, rtol=0)


def test_refitting_beats_mere_slicing(parent, space, score, monkeypatch):
    thin = space.uniform(48, 0.3) | {"hidden2.1": 0, "excite4.0": 0}
    carved, info = score(thin)
    refit_layer = carve._refit
    monkeypatch.setattr(
        carve, "_refit", lambda layer, *rest: len(layer.weight) == 3 and refit_layer(layer, *rest)
    )
    assert carved > scorer(parent, space)(thin)[0] and info["accuracy"] > 0.9


def test_scoring_a_b_a_repeats_and_leaves_the_parent_untouched(space, score):
    before = copy.deepcopy(score.carver.parent.state_dict())
    first, second = space.uniform(48, 0.5) | {"excite2.0": 0}, space.extreme(largest=False)
    scores = [score(each) for each in (first, second, first)]
    assert scores[0] == scores[2] != scores[1]
    torch.testing.assert_close(score.carver.parent.state_dict(), before, atol=0, rtol=0)


@pytest.mark.parametrize("adapted", ["mobilenetv3-large"], indirect=True)
def test_shared_stages_change_no_score(parent, space, monkeypatch):
    first = space.uniform(48, 0.5)
    family = [first, first | {"hidden4.0": 56}, first | {"hidden3.1": 0}, first | {"hidden1.1": 0}]
    shared, forgetful, fitted, fit = scorer(parent, space), scorer(parent, space), [], carve._fit_block
    monkeypatch.setattr(carve, "_fit_block", lambda *given: fitted.append(1) or fit(*given))
    scores = [shared(each)[0] for each in family]
    assert len(fitted) < sum(len(list(space.decode(each).blocks())) for each in family)
    monkeypatch.setattr(prefixes, "MOST_BYTES", 1 << 20)
    assert [forgetful(each)[0] for each in family[::-1]] == scores[::-1] and len(set(scores)) == len(family)
    monkeypatch.setattr(prefixes, "SHARED_STRIDES", ())
    assert scorer(parent, space)(family[1])[0] == pytest.approx(scores[1], abs=1e-3)


@pytest.mark.parametrize("adapted", ["mobilenetv3-large"], indirect=True)
def test_the_score_is_the_log_loss_plus_the_features_that_were_lost(parent, space, score):
    def parts(candidate):
        answers = logits(score.carver.carve(space.decode(candidate)).model, UNSEEN)
        loss = float(torch.nn.functional.cross_entropy(answers, score.targets))
        return loss, (-score(candidate)[0] - loss) / FEATURE_WEIGHT

    whole = space.extreme(largest=True)
    (loss, lost), (narrow_loss, narrow_lost) = (
        parts(whole),
        parts(whole | {"width5": space.genes["width5"][0]}),
    )
    assert 0 < lost < narrow_lost < 1
    assert narrow_lost - lost > narrow_loss - loss  # three easy classes need few of the features
    assert parts(whole | {"head": space.genes["head"][0]})[1] == pytest.approx(lost, abs=1e-4)


@pytest.mark.parametrize("adapted", ["mobilenetv3-large"], indirect=True)
def test_only_a_candidate_that_is_clearly_behind_stops_early(parent, space, monkeypatch):
    monkeypatch.setattr(carved_score, "ROUND", 15)
    score, thin = scorer(parent, space), space.uniform(48, 0.3)
    whole, info = score(thin)
    assert "partial" not in info and score(thin, whole) == (whole, info)
    guess, info = score(thin, 0.0)
    assert info["partial"] == 1 / 3 and guess != whole
    # The guess is the parent's loss on all images, plus the candidate's excess on those that it saw.
    first = CarvedScore(space.decode, parent, TRAIN, UNSEEN.split(15)[0], torch.float32, CPU)
    excess = -first(thin)[0] - float(first.parent_losses.mean())
    assert -guess == pytest.approx(float(score.parent_losses.mean()) + excess, abs=1e-4)


@pytest.mark.parametrize("adapted", ["mobilenetv3-large"], indirect=True)
def test_bfloat16_scores_are_close_and_a_fragile_network_is_noticed(parent, space, monkeypatch):
    monkeypatch.setattr("netwright.training.hardware.has_bfloat16", lambda device: True)
    few, thin = TRAIN.sample(30, 0), space.uniform(32, 0.3)
    exact, rounded = (
        CarvedScore(space.decode, parent, few, UNSEEN.sample(12, 0), dtype, CPU)(thin)[0]
        for dtype in (torch.float32, torch.bfloat16)
    )
    assert rounded != exact and rounded == pytest.approx(exact, abs=0.05)
    fragile = copy.deepcopy(parent)
    fragile.classifier.bias += 4096  # the same answers, but bf16 has no digits left for them
    assert not bfloat16_agrees(fragile, UNSEEN.sample(6, 0))


def test_images_travel_to_a_worker_with_their_own_rows_alone():
    some = TRAIN.sample(9, 0)
    message = pickle.dumps(some)
    assert len(message) < 10 * 40 * 40 * 3
    assert torch.equal(next(pickle.loads(message).centred(32)), next(some.centred(32)))


def test_the_order_skips_a_channel_that_repeats_a_chosen_one():
    signals = torch.randn(2000, 3, generator=torch.Generator().manual_seed(0))
    features = torch.stack([0.1 * signals[:, 0], 3 * signals[:, 1], 2.9 * signals[:, 1], signals[:, 2]], 1)
    assert importance_order(features, torch.eye(4)).tolist()[:2] == [1, 3]


def test_refit_recovers_a_linear_map():
    generator = torch.Generator().manual_seed(0)
    features, weight = torch.randn(5000, 6, generator=generator) + 2, torch.randn(3, 6, generator=generator)
    found = refit(features, features @ weight.T + 1, None)
    torch.testing.assert_close(found, (weight, torch.ones(3)), atol=0.05, rtol=0)
