from types import SimpleNamespace

from tests.workers.site.folders import opened, write
from workers.site.dataset import Exclusion
from workers.site.foreseen import holdings_for, set_aside


def test_what_the_sheet_read_serves_its_run_once_and_only_while_nothing_has_changed(tmp_path):
    read = opened(write(tmp_path, {"people.csv": "id,x\na,1\nb,2\n"}))

    def taken(run="1", entry=read.dataset, again=True):
        home = SimpleNamespace(folder=tmp_path, dataset=lambda name: entry)
        if again:
            set_aside(home, "1", read)
        return holdings_for(home, run, "data")

    assert taken() is read and taken(again=False) is not read and taken(run="2") is not read
    assert taken(entry=read.dataset.model_copy(update={"excluded": (Exclusion(person="a"),)})).subjects == ["b"]
    write(tmp_path, {"people.csv": "id,x\na,1\nb,2\nc,3\n"})
    assert taken().subjects == ["a", "b", "c"]
