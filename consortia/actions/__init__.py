"""Every write that a person or an integration can ask for. Pages and the API both call these."""
