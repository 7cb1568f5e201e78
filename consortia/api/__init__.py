"""The REST API. It reads through `access` and writes through `actions`, as the pages do."""
