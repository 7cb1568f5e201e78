"""One live round of three sites, beside NVIDIA FLARE and Flower."""

import numpy as np

from benchmarks.federated_peers import round_times
from benchmarks.harness import NotRun, Timing, compare, note
from tests.deployment import deployment


def round_seconds(running, rounds, values, narrow=False):
    run = running.start(rounds=rounds, values=values, narrow=narrow, timed=True)
    running.cluster.wait(lambda: running.status(run)["state"] in ("done", "failed"), "the run", 1800, pause=0.5)
    return Timing(float(np.median(np.diff(np.load(running.finish(run) / "step" / "ended.npy")))))


def main(folder):
    with deployment(folder) as running:
        ours = {1000: round_seconds(running, 200, 1000), 5_000_000: round_seconds(running, 10, 5_000_000, narrow=True)}
    for values, name, peer, rounds, mode, target in [
        (1000, "NVIDIA FLARE's simulator, unmasked", "flare", 6, [], 100),
        (1000, "Flower's legacy gRPC path, unmasked, nothing stored", "flower", 200, ["grpc"], 1 / 4),
        (1000, "Flower SecAgg+", "flower", 2, ["secagg"], 1000),
        (5_000_000, "Flower's legacy gRPC path, unmasked, nothing stored", "flower", 10, ["grpc"], 1),
        (5_000_000, "Flower SecAgg+", "flower", 2, ["secagg"], 50),
    ]:
        work = f"Live round, 3 sites, {values:,} values"
        try:
            # The first interval includes waiting for the clients.
            seconds = np.median(np.diff(round_times(folder, peer, values, rounds, *mode))[1:])
            compare(work, ours[values], name, Timing(float(seconds)), target=target)
        except NotRun as reason:
            note(work, f"{ours[values]}; not run: {reason}")
