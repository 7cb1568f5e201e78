"""The portal's settings and entry points, the gateway for sites, and the command line."""
