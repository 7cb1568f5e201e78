from computations.images import write_volume
from tests.examples.heads import Head, sparse_study


def write(path, seed):
    head = Head(seed, 8)
    write_volume(path, head.image("T1w"), head.affine)


def example(heads=1, **parameters):
    return sparse_study({"computation": "vbm"} | parameters, write, heads)
