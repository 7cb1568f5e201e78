import io

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from computations.images import write_volume
from tests.examples import logistic, regression

NEW = pd.DataFrame({"id": ["n1", "n2", "n3"], "age": [30.0, 55, 71], "sex": ["female", "male", "female"]})


@pytest.fixture
def predict(commissure, tmp_path):
    def apply(found, people, *words):
        people.to_csv(tmp_path / "new.csv", index=False)
        status, output, error = commissure("predict", found.folder, *words, tmp_path / "new.csv")
        assert status == 0, error
        return pd.read_csv(io.StringIO(output), index_col=0)

    return apply


def test_a_new_site_gets_the_mean_site_effect_and_its_deviations(run, predict):
    found = run(study := regression.example(formula="age + age^2 + sex + site"))
    fit = smf.ols("y ~ age + I(age ** 2) + sex + site", found.people.assign(y=study.values["volumes"][:, 2])).fit()
    expected = np.mean([fit.predict(NEW.assign(site=site)) for site in "ABC"], axis=0)
    assert_allclose(predict(found, NEW).volumes_2_predicted, expected)
    observed = NEW.assign(**{f"volumes_{j}": [3500.0, 3600, 3700] for j in range(4)})
    assert_allclose(predict(found, observed).volumes_2_z, (observed.volumes_2 - expected) / fit.scale**0.5)


def test_a_model_of_images_is_saved_on_request_and_gives_deviation_maps(run, predict, tmp_path):
    study = regression.example()
    volumes = study.values["volumes"]
    study.variables["volumes"], study.values["volumes"] = {"type": "image"}, volumes.reshape(-1, 2, 2, 1)
    assert "model.safetensors" not in run(study).summary["files"]
    study.steps[0]["save_model"] = True
    found = run(study)
    (tmp_path / "scans").mkdir()
    for name in NEW.id:
        write_volume(tmp_path / f"scans/{name}.nii.gz", np.full((2, 2, 1), 3600.0), study.affine)
    predict(found, NEW, tmp_path / "scans", "--out", tmp_path / "out", "--table")
    fit = smf.ols("y ~ age + sex", found.people.assign(y=volumes[:, 1])).fit()
    z = nib.load(tmp_path / "out/maps/n2_z.nii.gz").get_fdata()[0, 1, 0]
    assert_allclose(z, (3600 - fit.predict(NEW)[1]) / fit.scale**0.5, rtol=1e-6)


def test_a_logistic_model_gives_probabilities(run, predict):
    found = run(logistic.example())
    fit = smf.logit("y ~ age + sex", found.people.assign(y=(found.people.diagnosis == "patient") * 1)).fit(disp=0)
    assert_allclose(predict(found, NEW).probability, fit.predict(NEW))
