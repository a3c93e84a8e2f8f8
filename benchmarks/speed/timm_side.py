"""timm's side of peers.py: its model in an ordinary loop, with a torchvision loader and workers."""

import timm
import torch
from torch.nn import functional
from torchvision import datasets, transforms

from benchmarks.speed.work import CHECKED_IMAGES, RATE, as_floats
from netwright.architectures.parents import PARENTS
from netwright.networks.mobile import IMAGENET_DEVIATION, IMAGENET_MEAN
from netwright.training.fit import mixed_precision


class TheirEpoch:
    def __init__(self, setup):
        self.device, normalise = setup.device, transforms.Normalize(IMAGENET_MEAN, IMAGENET_DEVIATION)
        self.model = timm.create_model(f"hf-hub:{PARENTS[setup.work.network].repository}", pretrained=True)
        with torch.no_grad():
            self.logits = self.model.eval()(normalise(as_floats(setup.pixels[:CHECKED_IMAGES])))
        crop = transforms.RandomResizedCrop(setup.work.resolution, (0.25, 1))
        augment = transforms.Compose(
            [crop, transforms.RandomHorizontalFlip(), transforms.ToTensor(), normalise]
        )
        self.loader = torch.utils.data.DataLoader(
            datasets.ImageFolder(setup.folder, augment),
            32,
            shuffle=True,
            num_workers=setup.threads,
            persistent_workers=True,
            multiprocessing_context="fork",
        )
        self.format = setup.memory_format
        self.model.to(self.device, memory_format=self.format).train()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), RATE, fused=True)

    def epoch(self, _):
        for images, labels in self.loader:
            self.optimizer.zero_grad()
            with mixed_precision(self.device):
                logits = self.model(images.to(self.device, memory_format=self.format))
                loss = functional.cross_entropy(logits, labels.to(self.device), label_smoothing=0.1)
            loss.backward()
            self.optimizer.step()
        loss.item()  # waits for the device
        return [self.logits]
