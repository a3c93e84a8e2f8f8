"""The baseline: a stock network within the same limits."""
