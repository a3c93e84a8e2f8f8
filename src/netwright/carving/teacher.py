"""A pretrained network that is larger than the parent, fine-tuned only to teach."""

from netwright.architectures.documents import to_document
from netwright.architectures.parents import PARENTS
from netwright.networks.mobile import MobileNet, channels_last
from netwright.networks.weights import load_pretrained
from netwright.runs.job import Job
from netwright.runs.recipes import Views, adapting
from netwright.training.adapt import with_new_classifier
from netwright.training.checkpoint import holds_tensors, load_network, save_tensors
from netwright.training.fit import fit
from netwright.training.fixed import FixedLayers
from netwright.training.teachers import Teacher


def adapt_teacher(job: Job, views: Views, name: str, resolution: int, epochs: int) -> Teacher:
    path, checkpoint = job.run.network_file("teacher.safetensors"), job.run.network_file("teacher.checkpoint")
    if not holds_tensors(path):
        classes = job.dataset.classes
        model = with_new_classifier(
            load_pretrained(name)[1], len(classes), resolution, job.train, job.seed("probe")
        )
        fit(
            model,
            job.train,
            adapting(job, PARENTS[name], epochs, views),
            resolution=resolution,
            seed=job.seed("teacher"),
            label="Adapting the teacher",
            checkpoint=checkpoint,
            team=job.team,
        )
        save_tensors(
            path, model.state_dict(), {"classes": classes, "architecture": to_document(model.architecture)}
        )
    checkpoint.unlink(missing_ok=True)
    teacher = load_network(path)  # always from its file, as a resumed run reads it
    assert isinstance(teacher, MobileNet)
    channels_last(teacher, job.device)
    return Teacher(FixedLayers(teacher).answer, resolution)
