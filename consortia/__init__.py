"""The Django app: consortia, sites, studies and runs."""
