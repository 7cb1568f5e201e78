"""Runs a study in one process, through the same gate and secure sum as a real run."""
