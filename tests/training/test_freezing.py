import copy

import pytest
import torch
from photos import shape_images

from netwright.architectures.mobile import Block, MobileArchitecture
from netwright.networks.build import build
from netwright.training import fit as fitting
from netwright.training.recipe import Recipe

SHAPE = MobileArchitecture(24, 3, 8, ((Block(16, 24, 3, 2, 8),), (Block(16, 32, 3, 2),)), head=32, hidden=0)
IMAGES = shape_images(96)


def trained(recipe, **options):
    model = build(SHAPE)
    fitting.fit(model, IMAGES, recipe, resolution=24, seed=0, label="Training", **options)
    return model


@pytest.mark.parametrize(("share", "learns"), [(0, False), (0.5, True)])
def test_frozen_stages_keep_their_weights_and_statistics_while_the_rest_learn(share, learns):
    before, model = build(SHAPE).state_dict(), trained(Recipe(2, frozen_stages=1, frozen_from=share))
    changed = {name for name, each in model.state_dict().items() if not torch.equal(each, before[name])}
    assert any(name.startswith(("stem", "blocks.0")) for name in changed) == learns
    assert "blocks.1.project.conv.weight" in changed
    assert all(each.requires_grad for each in model.parameters())
    assert not any("forward" in vars(layer) for layer in copy.deepcopy(model).modules())


def test_a_training_that_is_stopped_while_frozen_resumes_exactly(tmp_path, monkeypatch):
    recipe, save = Recipe(4, frozen_stages=1, frozen_from=0.3), fitting.save_checkpoint

    def stop_after_two_epochs(path, parts, notes):
        save(path, parts, notes)
        if len(notes["curve"]) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fitting, "save_checkpoint", stop_after_two_epochs)
        trained(recipe, checkpoint=tmp_path / "state")
    resumed, whole = trained(recipe, checkpoint=tmp_path / "state"), trained(recipe)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)
