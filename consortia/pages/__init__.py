"""The pages that people use. They read through `access` and write through `actions`."""
