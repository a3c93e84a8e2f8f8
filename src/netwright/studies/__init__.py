"""Search over any space by ask and tell, without torch."""

from netwright.studies.store import read_trials
from netwright.studies.study import Study
from netwright.studies.trial import Trial

__all__ = ["Study", "Trial", "read_trials"]
