"""Everything that a run stores in its database, by name and type. Each value is kept as JSON."""

from typing import Any, NotRequired, TypedDict

Document = dict[str, Any]


class Fact[Value](str):
    """The name under which a run stores a value of one type."""

    __slots__ = ()


class Trained(TypedDict):
    """A network whose training has ended."""

    name: str  # of its files in networks/, without the suffix
    title: str
    architecture: Document
    curve: list[Document]
    validation_accuracy: float  # the mean recall, if that is the objective
    validation: NotRequired[Document]  # its answers, which format 1 did not store
    latency_ms: float | None


class Estimate(TypedDict):
    """The evenly thinned parent at a multiple of the run's limits."""

    multiple: float
    madds: int
    accuracy: float  # on validation images and before any training; the mean recall, if that is the objective


class Parent(TypedDict):
    name: str
    architecture: Document


class Wiring(TypedDict):
    architecture: Document
    probabilities: list[Any]  # of each node's operations, epoch by epoch


# Stored when the run begins.
FORMAT_VERSION = Fact[int]("format")
SETTINGS = Fact[Document]("settings")  # `Settings.identity`
PLAN = Fact[Document]("plan")
DATA = Fact[Document]("data")  # what the report says of the images
ABOUT = Fact[Document]("about")  # and of the command and the machine
PROFILE = Fact[Document]("profile")
FINGERPRINT = Fact[str]("fingerprint")
KNOWN_GROUPS = Fact[str]("known_groups")
DIVISION = Fact[Document]("division")
TRAINED_ON = Fact[list[int]]("trained_on")  # digests of images, with those of any run that this one continues
HELD_OUT = Fact[dict[str, list[int]]]("held_out")  # the digests of "validation" and of "test"

# Stored by the stage that finds them.
PARENT = Fact[Parent]("parent")
SUPERNET = Fact[Document]("supernet")
WIRING = Fact[Wiring]("wiring")
VIEWS = Fact[list[str]]("views")  # those of mirror, flip and turn that a test found harmless
BFLOAT16 = Fact[bool]("bfloat16")
EVALUATION_THREADS = Fact[int]("evaluation_threads")
SCORE_NAME = Fact[str]("score_name")
REUSED_TRIALS = Fact[list[Any]]("reused_trials")
CONTINUED = Fact[list[Document]]("continued")  # the best candidates of the run that this one continues
FIRST_GUESSES = Fact[list[Document]]("first_guesses")
OTHER_BUDGETS = Fact[list[Estimate]]("other_budgets")
TIMED_EPOCHS = Fact[int]("timed_epochs")  # of the final training, in place of the plan's
SEARCHED, STOCK, CONTROL = ROLES = Fact[Trained]("searched"), Fact[Trained]("stock"), Fact[Trained]("control")
NO_STOCK = Fact[str]("no_stock")  # the reason
OUTCOME = Fact[Document]("outcome")
ASKED = Fact[int]("asked")  # evaluations, when the outcome was made

MIRROR = Fact[bool]("mirror")  # format 1 had this in place of `VIEWS`
