"""Networks that sites train together through secure sums."""

COMPUTATIONS: dict[str, str] = {}
