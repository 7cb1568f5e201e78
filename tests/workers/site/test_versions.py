import os

import pytest

from tests.workers.site.folders import numbers, opened, refused, write
from tests.workers.site.test_holdings import IMAGE, replace, shifted, study
from workers.protocol.messages import Request
from workers.simulator.simulation import Simulation, simulate
from workers.site.dataset import Exclusion
from workers.site.node import Node
from workers.site.subject_cache import SubjectCache


def withdraw(folder, home):
    home.add_dataset("data", home.dataset("data").model_copy(update={"excluded": (Exclusion(person="sub-00020"),)}))


CHANGES = {
    "participants.csv": lambda folder, home: replace(folder / "participants.csv", "40.5", "41.25"),
    IMAGE: lambda folder, home: shifted(folder / IMAGE, 0),
    "the dataset's entry": withdraw,
}


@pytest.mark.parametrize("restart", [False, True], ids=["running on", "after a restart"])
@pytest.mark.parametrize("changed", CHANGES)
def test_a_change_during_a_run_stops_it(tmp_path, changed, restart):
    class Interrupted(Simulation):
        def deliver(self, site, frame):
            if site == "B" and isinstance(frame.message, Request) and frame.message.round == 3:
                CHANGES[changed](tmp_path / "B", home := self.nodes[site].home)
                if restart:
                    self.nodes[site].store.close()
                    self.nodes[site] = Node(home, durable=False)
            return super().deliver(site, frame)

    with refused(f"{changed} changed during the run"):
        simulate(study(tmp_path), tmp_path / "out", kind=Interrupted)


def test_cached_work_goes_when_its_files_change(tmp_path):
    cache = SubjectCache(tmp_path / "cache", opened(write(tmp_path, {"people.csv": "id\na\n", "scan/1.dcm": "x"})))
    first = cache.folder("a", [tmp_path / "scan"])
    assert cache.folder("a", [tmp_path / "scan"]) == first
    write(tmp_path, {"scan/1.dcm": "xy"})
    assert cache.folder("a", [tmp_path / "scan"]) != first and not first.exists()


def test_a_table_is_read_again_only_when_it_has_changed(tmp_path):
    def saved(value, time):
        os.utime(write(tmp_path, {"people.csv": f"id,x\na,{value}\n"}) / "people.csv", (time, time))
        return opened(tmp_path).table("people.csv")

    assert saved(1, 1e9) is saved(1, 1e9)
    saved(2, 1e9 + 1)
    assert numbers(tmp_path, "number") == 2
