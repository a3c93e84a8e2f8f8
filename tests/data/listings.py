"""Label files for tests, and what a listing says."""

from data.pictures import encoded, picture, write

from netwright.data.sources import Reading, list_source

KINDS = ("ash", "elm", "oak")


def pictures(root, *patterns, numbers=range(12)):
    """One picture for each number and pattern. A pattern may hold {n} and {kind}."""
    for pattern in patterns:
        for n in numbers:
            name = pattern.format(n=n, kind=KINDS[n % 3])
            write(root / name, encoded(picture(name)))
    return root


def table(path, head, row, numbers=range(12), **extra):
    """A row for each number. It may hold {n}, {kind}, {hot} and the `extra` functions of the number."""
    extra["hot"] = lambda n: ",".join(str(int(n % 3 == k)) for k in range(3))
    rows = [row.format(n=n, kind=KINDS[n % 3], **{k: f(n) for k, f in extra.items()}) for n in numbers]
    return write(path, "\n".join([head, *rows]).encode())


def listed(source, **options):
    return list_source(source, Reading(**options))


def labels(listing):
    return {name: listing.classes[label] for name, label in zip(listing.names, listing.labels, strict=True)}


def expected(root, pattern, numbers=range(12)):
    return {f"{root}/{pattern.format(n=n, kind=KINDS[n % 3])}": KINDS[n % 3] for n in numbers}


def by_number(listing, values):
    """The values in the order of the numbers that name the pictures."""
    numbers = [int(name.rpartition("/")[2].partition(".")[0]) for name in listing.names]
    return [value for _, value in sorted(zip(numbers, values.tolist(), strict=True))]


def told(listing):
    return " ".join(listing.notices)
