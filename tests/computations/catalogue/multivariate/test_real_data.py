import tomllib

import numpy as np
import pandas as pd
import pytest
import tomli_w
from statsmodels.multivariate.cancorr import CanCorr

from workers.simulator.simulation import simulate


def test_thickness_at_six_sites_equals_neurocombat_and_then_statsmodels(shared, tmp_path):
    peer, folder = pytest.importorskip("neuroCombat"), shared / "abide-volumes"
    study = tomllib.loads((folder / "statistics.toml").read_text())
    study["steps"] = [step for step in study["steps"] if step["computation"] in ("combat", "cca")]
    for site in study["sites"].values():
        site["folder"] = str(folder / site["folder"])
    (tmp_path / "study.toml").write_text(tomli_w.dumps(study))
    simulate(tmp_path / "study.toml", tmp_path / "out")
    found = pd.concat(pd.read_csv(path, index_col=0) for path in tmp_path.glob("out/sites/*/harmonise/harmonised.csv"))

    def pooled(name, **options):
        tables = (pd.read_csv(folder / site / name, **options).assign(site=site) for site in study["sites"])
        return pd.concat(tables).loc[found.index]

    people = pooled("phenotypes.csv", index_col="FILE_ID")[["site", "AGE_AT_SCAN", "SEX", "DX_GROUP"]]
    thickness = pooled("lh.thickness.tsv", sep="\t", index_col=0)[found.columns].to_numpy()
    kept = {"categorical_cols": ["SEX", "DX_GROUP"], "continuous_cols": ["AGE_AT_SCAN"]}
    assert found.shape == (536, 35)
    np.testing.assert_allclose(found, peer.neuroCombat(thickness.T, people, "site", **kept)["data"].T, atol=1e-5)

    volumes = pooled("aseg.tsv", sep="\t", index_col=0).filter(regex="-(Caudate|Putamen|Hippocampus|Amygdala)$")
    correlations = pd.read_csv(tmp_path / "out/coupling/correlations.csv").correlation
    np.testing.assert_allclose(correlations, CanCorr(found.to_numpy(), volumes.to_numpy()).cancorr[:3], rtol=1e-9)
