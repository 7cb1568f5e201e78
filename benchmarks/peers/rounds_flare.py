"""FedAvg rounds of three clients in NVIDIA FLARE's simulator, unmasked. Each client notes when a round reaches it."""

import sys
import time
from pathlib import Path

import numpy as np


def client():
    import nvflare.client as flare

    flare.init()
    while flare.is_running():
        model = flare.receive()
        if flare.get_site_name() == "site-1":
            with open(sys.argv[2], "a") as times:
                times.write(f"{time.time()}\n")
        moved = {name: array * 0.2 + 1 for name, array in model.params.items()}
        flare.send(flare.FLModel(params=moved, metrics={"accuracy": 0.5}, meta={"NUM_STEPS_CURRENT_ROUND": 1}))


def server(times, values, rounds):
    from nvflare.app_common.np.recipes.fedavg import NumpyFedAvgRecipe
    from nvflare.recipe import SimEnv

    model = np.linspace(-1, 1, values).tolist()
    recipe = NumpyFedAvgRecipe(
        model=model, min_clients=3, num_rounds=rounds, train_script=__file__, train_args=f"client {times}"
    )
    recipe.execute(SimEnv(num_clients=3, num_threads=3, workspace_root=str(Path(times).parent / "flare")))


if __name__ == "__main__":
    client() if sys.argv[1] == "client" else server(sys.argv[1], *map(int, sys.argv[2:]))
