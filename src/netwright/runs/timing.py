"""Hold a network to a latency limit by timing it, since the search went by predictions."""

from netwright.architectures.documents import Architecture, digest
from netwright.architectures.mobile import MobileArchitecture
from netwright.export.latency import measure_latency, timing_file
from netwright.runs.job import Job
from netwright.runs.state import Fact


def latency(job: Job, architecture: Architecture) -> float | None:
    """Milliseconds under a latency limit: timed here, or predicted if the profile is another device's."""
    profile = job.limits.target.profile
    if profile is None or not isinstance(architecture, MobileArchitecture):
        return None
    if job.settings.latency_profile:
        return profile.predict(architecture)
    fact = Fact[float](f"latency/{digest(architecture)}")
    return job.run.once(
        fact, lambda: measure_latency(timing_file(architecture, profile.runtime), profile.threads)
    )


def is_fast_enough(job: Job, architecture: Architecture) -> bool:
    return (latency(job, architecture) or 0) <= job.limits.amounts.get("latency", 0)
