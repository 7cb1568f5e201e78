"""All settings come from the environment; docs/deployment.md lists the variables."""

from portal.settings.services import *  # noqa: F403
from portal.settings.web import *  # noqa: F403
