import pytest
import torch

from netwright.networks.kernels import norm


@pytest.mark.parametrize(("channels", "side"), [(1, 4), (12, 6), (24, 5), (48, 4)])
def test_outputs_gradients_and_statistics_equal_torchs(channels, side, monkeypatch):
    monkeypatch.setattr(norm, "FEWEST_VALUES", 1)
    results = []
    for kind in norm.BatchNorm, torch.nn.BatchNorm2d:
        torch.manual_seed(0)
        layer = kind(channels, dtype=torch.float64)
        for each in layer.parameters():
            torch.nn.init.normal_(each)
        inputs = (
            (3 + torch.randn(6, side, side, channels, dtype=torch.float64))
            .permute(0, 3, 1, 2)
            .requires_grad_()
        )
        outputs = layer(inputs).relu_()
        found = torch.autograd.grad(
            (outputs * torch.randn(outputs.shape)).sum(), [inputs, *layer.parameters()]
        )
        results.append([outputs, *found, layer.running_mean, layer.running_var, layer.eval()(inputs)])
    torch.testing.assert_close(*results, rtol=1e-9, atol=1e-10)
