"""Runs FLARE and Flower in namespaces of their own: loopback is their only network, and nothing outlives them."""

import os
import subprocess
import time

import numpy as np

from benchmarks.harness import PEERS, NotRun, peer_python

ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
ISOLATED += ["sh", "-c", 'ip link set lo up && exec "$@"', "-"]
QUIET = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
REQUIREMENTS = {"flare": "nvflare==2.9.*", "flower": "flwr[simulation]==1.42.*"}


def round_times(folder, peer, values, rounds, *mode):
    """The times that a peer noted, in seconds from its start."""
    times = folder / f"{peer}-{values}-{''.join(mode)}.txt"
    command = [*ISOLATED, peer_python(REQUIREMENTS[peer]), PEERS / f"rounds_{peer}.py", times, values, rounds, *mode]
    start = time.time()
    try:
        done = subprocess.run(
            list(map(str, command)), cwd=folder, env=os.environ | QUIET, capture_output=True, text=True, timeout=600
        )
    except (FileNotFoundError, subprocess.TimeoutExpired) as error:
        raise NotRun(f"{peer}: {error}") from None
    if done.returncode or not times.exists():
        raise NotRun(f"{peer}: {(done.stdout + done.stderr)[-1500:]}")
    return np.loadtxt(times) - start
