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


def spelt(labels):
    return [labels.texts[code] for code in labels.codes]


def test_calls_join_on_the_individual_id(tmp_path):
    one = supplied(write(tmp_path, FILES), "genotypes", {"files": "chr1.bed"})
    assert one.present(Layout()).tolist() == [False, True, True, True]
    calls = one.genotypes(np.array([1, 2, 3]))
    np.testing.assert_array_equal(calls.dosages(np.array([2, 0, 1])), DOSAGES[[2, 0, 1]][:, [0, 2, 5]])
    assert (calls.variants.names, spelt(calls.variants.counted)) == (b"snp1\nsnp2\nsnp3", ["G", "1", "A"])


@pytest.mark.parametrize(
    "listed",
    [
        '\ufeff1\tNA\t0\t1\tG\tA\r\n1\tsnp"2\t0\t2\t1\t2\r\nX\té\t0.5\t3\tA\tCTT',
        ' 1   NA 0 1 G A \n\n1 snp"2\t 0 2 1 2\nX é 0.5 3 A CTT\n\n',
    ],
    ids=["tabs", "uneven"],
)
def test_any_spacing_gives_the_same_variants(tmp_path, listed):
    write(tmp_path, FILES | {"chr1.bim": listed.encode()})
    variants = supplied(tmp_path, "genotypes", {"files": "chr1"}).genotypes([1]).variants
    assert (variants.names.decode(), variants.positions.tolist()) == ('NA\nsnp"2\né', [1, 2, 3])
    assert (spelt(variants.chromosomes), spelt(variants.other)) == (["1", "1", "X"], ["A", "2", "CTT"])


def test_chromosomes_in_separate_files_follow_each_other(tmp_path):
    write(
        tmp_path,
        FILES | {"chr10.bed": BED[:3] + BED[7:], "chr10.bim": "10 last 0 9 A C\n", "chr10.fam": FILES["chr1.fam"]},
    )
    calls = supplied(tmp_path, "genotypes", {"files": "chr*.bed"}).genotypes(np.array([1, 2, 3]))
    assert calls.variants.positions.tolist() == [1, 2, 3, 9]
    assert spelt(calls.variants.chromosomes) == ["1", "1", "1", "10"]
    assert spelt(calls.variants.counted) == ["G", "1", "A", "A"]
    np.testing.assert_array_equal(calls.dosages(np.arange(4)), DOSAGES[[0, 1, 2, 2]][:, [0, 2, 5]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"chr1.bed": BED[:-1]}, "does not fit the 6 samples"),
        ({"chr1.bed": BED[:-2]}, "does not fit the variants"),
        ({"chr1.bed": b"abc" + BED[3:]}, "does not start as"),
        ({"chr1.bim": "1 snp1 0 1 G\n"}, "row 1 has 5 fields"),
        ({"chr1.bim": FILES["chr1.bim"].replace("0 2 1", "0 two 1")}, "'two'"),
        ({"chr1.fam": FILES["chr1.fam"].replace("s1", "s0")}, 'duplicate id "s0" in rows 1 and 2'),
    ],
)
def test_files_that_do_not_fit_each_other_are_refused(tmp_path, change, message):
    with refused(message):
        assert supplied(write(tmp_path, FILES | change), "genotypes", {"files": "chr1"}).genotypes([1]).variants
