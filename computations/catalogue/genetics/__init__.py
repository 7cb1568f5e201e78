"""Association of genotypes with an outcome."""

COMPUTATIONS = {
    "gwas": "gwas:gwas",
}
