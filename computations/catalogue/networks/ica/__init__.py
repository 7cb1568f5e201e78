"""The parts of independent component analysis that group ICA, SBM and parallel ICA are built from."""
