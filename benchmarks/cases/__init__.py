"""For each family of computations, the studies that are timed and their peers. See benchmarks/trial.py."""
