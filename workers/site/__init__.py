"""All that runs at a site. Nothing here imports Django."""
