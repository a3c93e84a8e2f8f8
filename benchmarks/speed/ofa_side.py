"""The `ofa` package's side of peers.py. It scores with the calls of its tutorial's `evaluate_ofa_subnet`."""

import random

import torch
from ofa.imagenet_classification.elastic_nn.networks import OFAMobileNetV3
from ofa.imagenet_classification.elastic_nn.utils import set_running_statistics

from benchmarks.speed.work import (
    architecture,
    as_floats,
    random_subnet,
    require_agreement,
    train_step,
    uniform_subnet,
)
from netwright.architectures.ofa import DEPTHS, EXPANSIONS, KERNELS
from netwright.henas.score import BATCH
from netwright.networks.mobile import Standardise
from netwright.networks.ofa import WIDTHS, load_ofa

TOLERANCE = 1e-4  # of logits


def their_supernet(width=1.0):
    return OFAMobileNetV3(
        dropout_rate=0,
        width_mult=width,
        ks_list=[*KERNELS],
        expand_ratio_list=[*EXPANSIONS],
        depth_list=[*DEPTHS],
    )


def perturbed_supernet(width):
    """Fresh kernel matrices and batch norms are identities, which would hide a wrong reading of them."""
    torch.manual_seed(0)
    supernet = their_supernet(width)
    for name, tensor in supernet.state_dict().items():
        if name.endswith(("_matrix", "bias", "bn.weight")):
            tensor.add_(0.1 * torch.randn_like(tensor))
    return supernet.eval()


def write_checkpoint(supernet, path, spelling="conv"):
    state = {}
    for name, tensor in supernet.state_dict().items():
        parts = name.split(".")
        state[".".join([*parts[:2], spelling, *parts[3:]]) if parts[0] == "blocks" else name] = tensor
    torch.save({"state_dict": state}, path)


@torch.no_grad()
def check_loader(path, pixels):
    """The largest difference in logits, over both widths and key spellings, each with a random subnet."""
    differences, generator, images = [], random.Random(0), as_floats(pixels)
    standardised = Standardise(3)(images)
    for width in WIDTHS.values():
        theirs = perturbed_supernet(width)
        for spelling in "conv", "mobile_inverted_conv":
            theirs.set_active_subnet(**(subnet := random_subnet(generator)))
            set_running_statistics(theirs, [(standardised, None)])  # or the signal would die on the way
            write_checkpoint(theirs, path, spelling)
            logits = load_ofa(str(path)).extract(architecture(subnet, images.shape[-1], width))(images)
            differences.append(require_agreement(logits.numpy(), theirs(standardised).numpy(), TOLERANCE))
    return max(differences)


class TheirSupernet:
    def __init__(self, setup):
        self.supernet, self.format = their_supernet(), setup.memory_format
        self.supernet.load_state_dict(torch.load(setup.checkpoint)["state_dict"])
        self.images = Standardise(3)(as_floats(setup.pixels)).to(setup.device, memory_format=self.format)
        self.labels = torch.from_numpy(setup.labels).to(setup.device)
        self.supernet.to(setup.device, memory_format=self.format)
        self.optimizer = torch.optim.AdamW(self.supernet.parameters(), fused=True)
        self._score(uniform_subnet(min), self.images[:4])  # torch's lazy imports

    def score(self, subnets):
        return [self._score(each, self.images) for each in subnets]

    def _score(self, subnet, images):
        calibration, validation = (half.split(BATCH) for half in images.chunk(2))
        self.supernet.set_active_subnet(**subnet)
        model = self.supernet.get_active_subnet().to(memory_format=self.format)
        set_running_statistics(model, [(batch, None) for batch in calibration])
        model.eval()
        with torch.no_grad():
            return torch.cat([model(batch) for batch in validation])

    def train(self, subnets):
        def forward(subnet):
            self.supernet.set_active_subnet(**subnet)
            return self.supernet(self.images)

        return train_step(map(forward, subnets), self.optimizer, self.labels)
