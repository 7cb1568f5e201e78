"""Empirical lower bounds on ε at 95% confidence, for the mechanisms as they are and with their noise halved."""

from functools import partial

from benchmarks.harness import note
from benchmarks.private_audit import STEPS, audit_gate, audit_stacked, audit_step

EPSILON = 1


def main(folder):
    audits = {
        "the gate's noise, 100,000 trials, no assumption": partial(audit_gate, trials=100_000),
        **{f"{name}, 3,000 trials, Gaussian trade-off": partial(audit_step, name, trials=3000) for name in STEPS},
        "stacked, 3,000 trials, no assumption": partial(audit_stacked, trials=3000),
    }
    for work, audit in audits.items():
        note(
            f"Audit of {work}", f"stated ε = {EPSILON}; found {audit(EPSILON, 1):.2f}; halved {audit(EPSILON, 0.5):.2f}"
        )
