"""CPU seconds that a Study itself takes on the paper's 46 genes, with the real count of multiply-adds.

python benchmarks/search_speed.py
"""

import time

from netwright import Space, Study
from netwright.spaces.paper import PaperSpace

LIMIT = 300e6


def main() -> None:
    paper = PaperSpace()
    space = Space(paper.genes, unused=paper.unused, cost=lambda each: paper.decode(each).cost().madds)

    def score(candidate) -> float:
        return paper.decode(candidate).cost().params ** 0.5 * candidate["resolution"]

    for batch in 4, 1:
        started = time.process_time()
        Study(space, max_cost=LIMIT).optimize(score, 200, batch=batch)
        print(f"200 trials in batches of {batch}: {time.process_time() - started:.1f} s")

    study = Study(space, max_cost=LIMIT)
    for candidate in Study(space, "random", max_cost=LIMIT, seed=1).ask(5000):
        study.add(candidate, score(candidate))
    started = time.process_time()
    study.ask(4)
    print(f"ask(4) at 5,000 trials, with a first fit: {time.process_time() - started:.2f} s")


if __name__ == "__main__":
    main()
