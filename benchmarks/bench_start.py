"""How soon the command line answers, and the demo has a result."""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks.federated_peers import round_times
from benchmarks.harness import COMMISSURE, Timing, compare, time_process


def main(folder):
    script = Path(sys.executable).with_name("commissure")
    ours, bare = time_process([script, "--help"], repeats=15), time_process([sys.executable, "-c", ""], repeats=15)
    compare("`commissure --help`", ours, "starting Python", bare)

    start = time.perf_counter()
    with subprocess.Popen([*COMMISSURE, "demo", "--home", folder / "demo"], stdout=subprocess.PIPE, text=True) as demo:
        next(line for line in demo.stdout if line.startswith("Ready"))
        ready = Timing(time.perf_counter() - start)
        demo.terminate()
    first_round = Timing(round_times(folder, "flower", 1000, 1, "fedavg")[1])
    compare("From `commissure demo` to a first result", ready, "Flower's FedAvg deployment, first round", first_round)
