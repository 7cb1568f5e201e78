from tests.examples import regression


def example(**parameters):
    return regression.example(computation="mancova", **parameters)
