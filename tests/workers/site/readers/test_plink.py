import numpy as np
import pytest

from computations.layout import Layout
from tests.workers.site.folders import refused, supplied, write

# The worked example in PLINK's description of the .bed format: six samples and three variants.
BED = bytes([0x6C, 0x1B, 0x01, 0xDC, 0x0F, 0xE7, 0x0F, 0x6B, 0x01])
DOSAGES = np.array([[2, 0, -1, 0, 0, 0], [0, -1, 1, 0, 0, 0], [0, 1, 1, -1, -1, 2]])
FILES = {
    "people.csv": "id\ns5\ns0\ns2\nabsent\n",
    "chr1.bed": BED,
    "chr1.bim": "1 snp1 0 1 G A\n1 snp2 0 2 1 2\n1 snp3 0 3 A C\n",
    "chr1.fam": "".join(f"f s{i} 0 0 1 -9\n" for i in range(6)),
}


def test_calls_join_on_the_individual_id(tmp_path):
    one = supplied(write(tmp_path, FILES), "genotypes", {"files": "chr1.bed"})
    assert one.present(Layout()).tolist() == [False, True, True, True]
    calls = one.genotypes(np.array([1, 2, 3]))
    np.testing.assert_array_equal(calls.dosages(np.array([2, 0, 1])), DOSAGES[[2, 0, 1]][:, [0, 2, 5]])
    assert (calls.variants.names, calls.variants.counted) == (["snp1", "snp2", "snp3"], ["G", "1", "A"])


def test_chromosomes_in_separate_files_follow_each_other(tmp_path):
    write(
        tmp_path,
        FILES | {"chr10.bed": BED[:3] + BED[7:], "chr10.bim": "10 last 0 9 A C\n", "chr10.fam": FILES["chr1.fam"]},
    )
    calls = supplied(tmp_path, "genotypes", {"files": "chr*.bed"}).genotypes(np.array([1, 2, 3]))
    assert calls.variants.positions.tolist() == [1, 2, 3, 9]
    np.testing.assert_array_equal(calls.dosages(np.arange(4)), DOSAGES[[0, 1, 2, 2]][:, [0, 2, 5]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"chr1.bed": BED[:-1]}, "does not fit the 6 samples"),
        ({"chr1.bed": BED[:-2]}, "does not fit the variants"),
        ({"chr1.bed": b"abc" + BED[3:]}, "does not start as"),
        ({"chr1.bim": "1 snp1 0 1 G\n"}, "row 1 has 5 fields"),
        ({"chr1.fam": FILES["chr1.fam"].replace("s1", "s0")}, 'duplicate id "s0" in rows 1 and 2'),
    ],
)
def test_files_that_do_not_fit_each_other_are_refused(tmp_path, change, message):
    with refused(message):
        assert supplied(write(tmp_path, FILES | change), "genotypes", {"files": "chr1"}).genotypes([1]).variants
