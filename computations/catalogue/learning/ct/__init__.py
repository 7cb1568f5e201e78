"""Diagnosis from chest CT. Only `backbone`, `heads`, `network` and `explanation` import torch."""
