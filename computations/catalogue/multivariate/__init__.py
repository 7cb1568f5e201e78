"""Methods that treat many columns together: components, canonical correlations and harmonisation."""

COMPUTATIONS = {
    "cca": "cca:cca",
    "combat": "combat:combat",
    "pca": "pca:pca",
}
