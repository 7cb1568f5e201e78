import gc
import weakref

from tests.centre import Centre
from workers.site.step_data import StepData


def test_a_sites_records_leave_its_memory_as_soon_as_the_run_ends(tmp_path, monkeypatch):
    cohorts, build = weakref.WeakSet(), StepData.cohort

    def noted(*arguments):
        cohorts.add(cohort := build(*arguments))
        seen.append(len(cohort))
        return cohort

    seen = []
    monkeypatch.setattr(StepData, "cohort", noted)
    centre = Centre(tmp_path)
    gc.disable()
    try:
        centre.run()
        assert set(seen) == {30}
        assert not cohorts
    finally:
        gc.enable()
