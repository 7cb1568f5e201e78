"""The ASGI application that people and integrations reach: pages, the REST API and WebSockets."""

from django.core.asgi import get_asgi_application

application = get_asgi_application()
