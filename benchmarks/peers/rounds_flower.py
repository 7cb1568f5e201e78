"""FedAvg rounds of three clients in Flower: `grpc` (legacy, unmasked), `secagg` (SecAgg+) or `fedavg` (deployment).

The server notes the time before the first round and after each.
"""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from flwr.client import ClientApp, NumPyClient, start_client
from flwr.client.mod import secaggplus_mod
from flwr.common import ndarrays_to_parameters
from flwr.server import LegacyContext, ServerApp, ServerConfig, start_server
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow

PROJECT = """
[project]
name = "rounds"
version = "1.0.0"
description = "Rounds"
dependencies = []
[tool.flwr.app]
publisher = "commissure"
[tool.flwr.app.components]
serverapp = "rounds_flower:server_app"
clientapp = "rounds_flower:client_app"
"""
if __name__ == "__main__" and len(sys.argv) > 2:
    os.environ["ROUNDS_SETTINGS"] = "|".join(sys.argv[1:])
TIMES, VALUES, ROUNDS, MODE = os.environ["ROUNDS_SETTINGS"].split("|")


class Client(NumPyClient):
    def fit(self, parameters, config):
        return [parameters[0] * np.float32(0.2) + np.float32(1)], 1, {}


def note_time(*arguments):
    with open(TIMES, "a") as times:
        print(time.time(), file=times)


def strategy():
    model = ndarrays_to_parameters([np.linspace(-1, 1, int(VALUES), dtype=np.float32)])
    sizes = {"min_fit_clients": 3, "min_available_clients": 3, "fraction_evaluate": 0}
    return FedAvg(initial_parameters=model, evaluate_fn=note_time, **sizes)


client_app = ClientApp(client_fn=lambda context: Client().to_client(), mods=[secaggplus_mod] * (MODE == "secagg"))
server_app = ServerApp()


@server_app.main()
def serve(grid, context):
    workflow = SecAggPlusWorkflow(num_shares=3, reconstruction_threshold=2) if MODE == "secagg" else None
    DefaultWorkflow(fit_workflow=workflow)(grid, LegacyContext(context, ServerConfig(int(ROUNDS)), strategy()))


def wait_for_port(port):
    while socket.socket().connect_ex(("127.0.0.1", port)):
        time.sleep(0.05)


def legacy():
    for _ in range(3):
        subprocess.Popen([sys.executable, __file__, "client"])
    start_server(server_address="127.0.0.1:9080", config=ServerConfig(int(ROUNDS)), strategy=strategy())


def deployed():
    folder = Path(TIMES).parent / f"flower-{MODE}-{VALUES}"
    (folder / "app").mkdir(parents=True)
    (folder / "app" / "pyproject.toml").write_text(PROJECT)
    (folder / "config.toml").write_text('[superlink.here]\naddress = "127.0.0.1:9080"\ninsecure = true\n')
    shutil.copy(__file__, folder / "app")
    os.environ |= {"FLWR_HOME": str(folder), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.Popen(["flower-superlink", "--insecure", "--port", "9080", "--disable-runtime-dependency-installation"])
    wait_for_port(9080)
    for port in ("9081", "9082", "9083"):
        subprocess.Popen(["flower-supernode", "--insecure", "--superlink", "127.0.0.1:9080", "--port", port])
    subprocess.run(["flwr", "run", folder / "app", "here"], check=True)
    while not Path(TIMES).exists() or len(Path(TIMES).read_text().split()) <= int(ROUNDS):
        time.sleep(0.2)


if __name__ == "__main__" and sys.argv[1] == "client":
    wait_for_port(9080)
    start_client(server_address="127.0.0.1:9080", client=Client().to_client(), insecure=True)
elif __name__ == "__main__":
    legacy() if MODE == "grpc" else deployed()
