"""Networks as immutable data, with their costs and the limits on them. No torch."""
