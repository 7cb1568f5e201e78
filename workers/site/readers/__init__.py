"""Readers of the files that sites keep."""
