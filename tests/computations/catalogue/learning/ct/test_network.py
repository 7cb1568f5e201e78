"""The networks against Transformers' ResNet and torch's own layers."""

from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from computations.catalogue.learning.ct import network as scan_network  # noqa: E402
from computations.catalogue.learning.ct.backbone import network_input  # noqa: E402
from computations.catalogue.learning.ct.explanation import Explainer  # noqa: E402
from computations.catalogue.learning.ct.parameters import CtClassifier  # noqa: E402
from computations.catalogue.learning.ct.pretrained import MODELS  # noqa: E402
from computations.catalogue.learning.learner import Noise, initial_weights, parts_of  # noqa: E402
from computations.catalogue.learning.normalisation import Scaling  # noqa: E402
from computations.cohort import Volume  # noqa: E402
from computations.errors import BadInput  # noqa: E402

LENGTHS, LABELS, ROWS = (7, 2, 3), np.array([1, 0, 1]), np.arange(3)


@pytest.fixture(params=["bottleneck"])
def resnet(request, tmp_path, monkeypatch):
    """A small ResNet that Transformers made and saved."""
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8, 16], depths=[1, 2], layer_type=request.param)
    config.downsample_in_first_stage = True
    model = transformers.ResNetForImageClassification(config).eval()
    for name, values in model.state_dict().items():
        if ".normalization." in name and values.ndim:
            values += 0.4 * torch.rand_like(values)
    model.save_pretrained(tmp_path / "models" / "small")
    monkeypatch.setenv(MODELS, str(tmp_path / "models"))
    return model.resnet


def network_over(stacks, folder, **settings):
    parameters = CtClassifier(scans="ct", label="label", backbone="small", precision="float32", **settings)
    for row in range(len(stacks)):
        (folder / str(row)).mkdir()
    scans = parameters.read_scans(
        len(stacks), lambda row: Volume(stacks[row].T, np.eye(4)), lambda row: folder / str(row), 16, folder
    )
    return parameters.network(parameters.load_backbone(), scans, Scaling(np.zeros(16), np.ones(16)), 2, LABELS)


def random_stacks():
    rng = np.random.default_rng(0)
    return [
        rng.integers(0, 255, (n, 1, 1), np.uint8) // 2 + rng.integers(0, 128, (n, 16, 16), np.uint8) for n in LENGTHS
    ]


@pytest.mark.parametrize("resnet", ["basic", "bottleneck"], indirect=True)
def test_features_are_those_of_transformers(resnet, tmp_path):
    network = network_over(random_stacks(), tmp_path)
    expected = resnet(network_input(network.scans.pictures(1))).pooler_output.flatten(1).detach()
    np.testing.assert_allclose(network.extractor(None)(1), expected, rtol=1e-4, atol=1e-5)


def test_the_baseline_has_the_gradient_of_the_eager_recipe_padded_to_700(resnet, tmp_path, monkeypatch):
    monkeypatch.setattr(scan_network, "slices_at_once", lambda: 5)
    network = replace(network_over(random_stacks(), tmp_path, recipe="baseline"), dropout=0)
    weights, noise = initial_weights(network.shapes, np.random.default_rng(0)), Noise(ROWS.astype(np.uint64), 5)
    parts = {name: torch.tensor(part).float() for name, part in parts_of(weights, network.shapes).items()}
    norm, gru, dense = torch.nn.BatchNorm1d(16, momentum=1), torch.nn.GRU(16, 128), torch.nn.Linear(128, 2)
    gru.weight_ih_l0.data, gru.weight_hh_l0.data = parts["gru.input.weight"], parts["gru.state.weight"]
    gru.bias_ih_l0.data, gru.bias_hh_l0.data = parts["gru.input.bias"], parts["gru.state.bias"]
    dense.weight.data, dense.bias.data = parts["dense.weight"], parts["dense.bias"]

    features = norm(resnet(torch.cat(list(network._inputs(ROWS, noise)))).pooler_output.flatten(1))
    padded = torch.stack(
        [torch.nn.functional.pad(one, (0, 0, 0, 700 - len(one))) for one in features.split(LENGTHS)], 1
    )
    logits = dense(gru(padded)[0][np.array(LENGTHS) - 1, ROWS])
    (expected := torch.nn.functional.cross_entropy(logits, torch.tensor(LABELS), reduction="sum")).backward()

    gradient, loss = network.gradient(weights, ROWS, noise)
    found, wanted = parts_of(gradient, network.shapes), {"gru.input.weight": gru.weight_ih_l0, "norm.gain": norm.weight}
    for name, parameter in resnet.named_parameters():
        stem, layer, kind = name.rsplit(".", 2)
        part = "kernel" if layer == "convolution" else "scale" if kind == "weight" else "shift"
        wanted[f"backbone.{stem}.{part}"] = parameter
    assert loss == pytest.approx(expected.item(), rel=1e-4)
    largest = max(parameter.grad.abs().max().item() for parameter in wanted.values())
    for name, parameter in wanted.items():
        np.testing.assert_allclose(found[name], parameter.grad, atol=2e-3 * largest, err_msg=name)
    np.testing.assert_allclose(parts_of(weights, network.shapes)["norm.running_sd"] ** 2, norm.running_var, rtol=1e-3)


@pytest.mark.parametrize("recipe", ["fast", "baseline"])
def test_a_scan_scores_the_same_beside_a_longer_one(resnet, tmp_path, recipe):
    network = network_over(random_stacks(), tmp_path, recipe=recipe)
    weights = initial_weights(network.shapes, np.random.default_rng(0))
    np.testing.assert_allclose(network.outputs(weights, ROWS[[1]])[0], network.outputs(weights, ROWS)[1], rtol=1e-9)


def test_augmentation_turns_and_flips():
    picture = np.zeros((1, 224, 224), np.uint8)
    picture[0, 111:113, 200:202] = 255
    np.testing.assert_allclose(network_input(picture, flip=True), network_input(picture[:, :, ::-1]), atol=1e-3)
    row, column = divmod(int(network_input(picture, 10)[0, 0].argmax()), 224)
    assert np.degrees(np.arctan2(abs(row - 111.5), column - 111.5)) == pytest.approx(10, abs=1)


def test_an_explanation_points_at_the_slice_and_place_that_decide(resnet, tmp_path):
    stack = np.full((5, 224, 224), 150, np.uint8)
    stack[3, 30:70, 150:190] = 255
    network = network_over([stack], tmp_path)
    features = network.extractor(None)(0)
    network = replace(network, scaling=Scaling(features[0].copy(), np.ones(16)))
    weights = np.zeros_like(initial_weights(network.shapes, np.random.default_rng(0)))
    parts = parts_of(weights, network.shapes)
    parts["slice.weight"][0], parts["slice.bias"][0], parts["dense.weight"][1, 0] = features[3] - features[0], 1, 1
    explainer = Explainer(network, weights)
    slopes, shares = explainer.slopes(0, 1)
    row, column = divmod(int(explainer.heat(network.scans.pictures(0)[[3]], slopes[[3]]).argmax()), 224)
    assert shares.argmax() == 3 and 20 < row < 80 and 140 < column < 200


def test_a_missing_backbone_says_where_to_put_it(tmp_path, monkeypatch):
    monkeypatch.setenv(MODELS, str(tmp_path))
    with pytest.raises(BadInput, match="FOLDER/microsoft/resnet-50") as caught:
        CtClassifier(scans="ct", label="label").load_backbone()
    assert str(tmp_path) not in str(caught.value)


@pytest.mark.parametrize("name", ["../x", "/etc/x", "a/../b", "a\\b", "a/b/c", "C:x"])
def test_a_study_cannot_name_a_path(name):
    with pytest.raises(BadInput, match="backbone"):
        CtClassifier.parse({"scans": "ct", "label": "label", "backbone": name}, "step")
