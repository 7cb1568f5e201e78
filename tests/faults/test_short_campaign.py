from tests.faults.campaign import FAULTS, campaign


def test_runs_end_with_the_undisturbed_result_after_one_fault_of_each_kind(tmp_path):
    with campaign(tmp_path, seed=7) as played:
        played.run(FAULTS)
    assert sorted(played.resumed) == sorted(FAULTS)
