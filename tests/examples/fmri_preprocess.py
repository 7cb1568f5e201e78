from computations.images import write_volume
from tests.examples.heads import Head, sparse_study


def write(path, seed):
    head = Head(seed, 10)
    write_volume(path, head.run(20), head.affine, 2.0)


def example(heads=1, people=64, **parameters):
    return sparse_study({"computation": "fmri-preprocess"} | parameters, write, heads, people)
