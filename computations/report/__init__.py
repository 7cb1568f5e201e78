"""The one renderer of results, for the report file, a site's own report and the portal."""
