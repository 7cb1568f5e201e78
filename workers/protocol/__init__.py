"""What sites and the centre say to each other, and the secure sum."""

PROTOCOL = 1
GATEWAY = "/gateway/v1"
POLL_SECONDS = 15
"""How long the portal holds a site's poll open. Proxies commonly allow 30 seconds or more."""
