"""Which columns of a table are its score, its cost and its genes. What is in doubt is put to the user."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from statistics import covariance

from netwright.errors import NetwrightError
from netwright.studies.columns import Column


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


ACCURACIES = _vocabulary("acc accuracy top1 top5")
GAINS = ACCURACIES | _vocabulary("score reward auc auroc f1 r2 recall map iou miou dice psnr ssim bleu")
LOSSES = _vocabulary("loss error err mse rmse mae mape nll logloss entropy brier perplexity ppl wer cer fid")
TURNED = _vocabulary("neg negative minus inverse drop gap delta diff change reduction")  # as in acc_drop
HELD_OUT, TRAINING = _vocabulary("test val valid validation eval"), _vocabulary("train training")
MEANS = _vocabulary("mean avg average")
# The earlier kind is preferred.
COSTS = tuple(
    map(_vocabulary, ["madds flops macs mflops gflops cost", "latency energy memory", "params parameters"])
)
SPENDING = _vocabulary("time runtime duration seconds minutes hours").union(*COSTS)
REPLICATES = _vocabulary("seed run trial fold iteration")
LABELS = _vocabulary("id idx index")
NOTES = LABELS | _vocabulary("date timestamp std stddev state status")
NOTES |= _vocabulary("note notes comment comments remark remarks description")
# These qualify another word, and say nothing by themselves.
FILLERS = HELD_OUT | TRAINING | MEANS | _vocabulary("best final total count num no number pct percent rate")
FILLERS |= _vocabulary("in per cpu gpu k m g b s ms us kb mb")
# As a whole name, these are genes in some tables and not in others. A full grid settles it for the first.
TWO_FACED, CONDITIONS = _vocabulary("rank name precision"), _vocabulary("repeat rep epoch dataset device")
MEASURES = GAINS | LOSSES | SPENDING
TELLING = MEASURES | REPLICATES | NOTES | HELD_OUT
FULL_GRID = 0.8  # of the combinations; a few runs of a grid may be missing
UNFINISHED = _vocabulary("pruned fail failed running waiting")


def optuna_genes(columns: Sequence[Column]) -> list[Column]:
    """The parameters, if this is Optuna's `trials_dataframe`."""
    parameters = [column for column in columns if column.name.startswith("params_")]
    others = {column.name for column in columns if column not in parameters + _objectives(columns)}
    # Without Optuna's other columns, these may be a value_dim and a params_m.
    return parameters if _objectives(columns) and (not others or others & {"number", "state"}) else []


def unfinished_rows(columns: Sequence[Column]) -> set[int]:
    """A pruned trial has a value too, but it is that of a training cut short."""
    states = (column.cells for column in columns if column.name.lower() in ("state", "status"))
    return {row for cells in states for row, cell in enumerate(cells) if cell.lower() in UNFINISHED}


def find_cost(columns: Sequence[Column]) -> Column | None:
    return next((column for words in COSTS for column in columns if _measures(column, words)), None)


def find_score(columns: Sequence[Column], cost: Column | None, from_optuna: bool) -> Column:
    found = _objectives(columns) if from_optuna else _likeliest_scores(columns, cost)
    if len(found) == 1:
        return found[0]
    cause = "Several columns could be the score" if found else "No column of numbers looks like a score"
    raise NetwrightError(f"{cause}: name one of {names(found or columns)} with --score.")


def is_minimised(score: Column, cost: Column | None) -> bool:
    words = _words(score)
    if not words & TURNED:
        if words & (LOSSES | SPENDING):
            return True
        if words & (GAINS - {"score"}) or words - FILLERS == {"score"}:
            return False
        # Benchmarks call an accuracy by its split alone, as in cifar10_test. An error would fall with cost.
        if cost and words & HELD_OUT and words <= FILLERS | _words(cost):
            costs, scores = cost.numbers(), score.numbers()
            if covariance(costs, scores) > 0:
                return False
    raise NetwrightError(
        f"Nothing says whether a higher {score.name} is better: add --maximize or --minimize."
    )


def find_genes(columns: Sequence[Column]) -> list[Column]:
    """Among the columns other than the score and the cost."""
    varying = [column for column in columns if len(set(column.cells)) > 1]
    genes = [column for column in varying if column.repeats and not _is_telling(column)]
    replicates = [column for column in varying if column.repeats and _head(column, LABELS) in REPLICATES]
    rest = [column for column in varying if column not in genes + replicates]
    genes += [column for column in rest if _spans_a_grid(column, genes, replicates)]
    if not genes:
        raise NetwrightError(f"No column looks like a gene: name them, from {names(columns)}, with --gene.")
    for column in rest:
        if column not in genes and not _is_record(column) and _may_matter(column, genes, replicates):
            flags = " ".join(f"--gene {shlex.quote(each.name)}" for each in genes)
            raise NetwrightError(
                f"{column.name} may or may not be a gene: give {flags}, "
                f"and also --gene {shlex.quote(column.name)} if it is one."
            )
    # A constant list, such as the depths, may still say which slots of another are used.
    return [column for column in columns if column in genes or not (column in varying or _is_telling(column))]


def names(columns: Sequence[Column]) -> str:
    return ", ".join(column.name for column in columns)


def _terms(column: Column) -> list[str]:
    """The words of its name in order, each with its number: cifar10, top1."""
    name = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", column.name).lower()
    return re.findall(r"[a-z]+\d*", re.sub(r"top[\W_](?=\d)", "top", name))


def _word_list(column: Column) -> list[str]:
    return [term if term in GAINS else term.rstrip("0123456789") for term in _terms(column)]


def _words(column: Column) -> set[str]:
    return set(_word_list(column))


def _head(column: Column, skipped: frozenset[str] = frozenset()) -> str:
    """The last word that counts is what a name stands for: wall_time is a time, and time_steps is not."""
    return next((word for word in reversed(_word_list(column)) if word not in FILLERS | skipped), "")


def _is_telling(column: Column) -> bool:
    words = _words(column)
    return bool(words & TELLING) or (_head(column) in TWO_FACED | CONDITIONS and len(words - FILLERS) == 1)


def _measures(column: Column, words: frozenset[str]) -> bool:
    """Whether it holds a measurement of that kind, and not a setting such as loss_weight."""
    if not (_words(column) & words and column.has_numbers):
        return False
    return _head(column) in words | {""} or not (column.repeats or _head(column) in TELLING)


def _is_record(column: Column) -> bool:
    """Whether it surely describes a run, and not a network."""
    if _head(column) in MEASURES | {""} and _is_telling(column):
        return column.has_numbers or not column.repeats or _head(column) in SPENDING
    words = _words(column)
    if _head(column) in NOTES | REPLICATES and words <= TELLING | FILLERS:
        return True
    return not column.repeats and _head(column) in NOTES | REPLICATES | {"name", "rank"}


def _objectives(columns: Sequence[Column]) -> list[Column]:
    return [column for column in columns if re.fullmatch("values?(_.+)?", column.name)]


def _likeliest_scores(columns: Sequence[Column], cost: Column | None) -> list[Column]:
    def kind(column: Column) -> tuple[bool, ...]:
        words = _words(column)
        return bool(words & TRAINING), bool(words & LOSSES), "top5" in words

    def variant(column: Column) -> tuple[bool, ...]:
        words, on_costs_data = _words(column), cost and set(_terms(column)) & set(_terms(cost)) - FILLERS
        return not words & MEANS, not words & HELD_OUT, not on_costs_data

    metrics = GAINS | LOSSES
    found = [each for each in columns if _measures(each, metrics | HELD_OUT) and not _words(each) & SPENDING]
    found = [each for each in found if kind(each) == min(map(kind, found))]
    if len({frozenset(_words(each) & metrics - ACCURACIES) for each in found}) > 1:
        return found
    return [each for each in found if variant(each) == min(map(variant, found))]


def _combinations(columns: Sequence[Column]) -> Counter[tuple[str, ...]]:
    return Counter(zip(*(column.cells for column in columns), strict=True))


def _spans_a_grid(column: Column, genes: list[Column], replicates: list[Column]) -> bool:
    """Whether each network was tried with each of its values, equally often, as no measurement would be."""
    if not (genes and column.repeats) or _words(column) - FILLERS <= CONDITIONS | LABELS:
        return False
    tried = _combinations([*genes, *replicates, column])
    possible = len(_combinations(genes + replicates)) * len(set(column.cells))
    return len(tried) >= FULL_GRID * possible and len(set(tried.values())) == 1


def _may_matter(column: Column, genes: list[Column], replicates: list[Column]) -> bool:
    """Whether leaving it out averages rows that it tells apart, or drops what looks like a choice."""
    key = genes if column.repeats else genes + replicates
    without = len(_combinations(key))
    return len(_combinations([*key, column])) > without or (column.repeats and without == len(column.cells))
