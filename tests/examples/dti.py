from tests.examples.heads import DIRECTIONS, Head, sparse_study, write_series


def write(path, seed):
    head = Head(seed, 10)
    write_series(path, head, head.diffusion(DIRECTIONS[::2]), DIRECTIONS[::2])


def example(heads=1, people=64, **parameters):
    return sparse_study({"computation": "dti", "seeds": 200} | parameters, write, heads, people)
