"""From an architecture of either kind to its module."""

import torch

from netwright.architectures.documents import Architecture
from netwright.architectures.mobile import MobileArchitecture
from netwright.networks.mobile import MobileNet
from netwright.networks.wired import WiredNet

Network = MobileNet | WiredNet


def build(architecture: Architecture, seed: int = 0) -> Network:
    """Untrained, with weights that depend on `seed` alone."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        if isinstance(architecture, MobileArchitecture):
            return MobileNet(architecture)
        return WiredNet(architecture)
