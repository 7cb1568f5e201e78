"""The central Celery worker, which adds shares and advances runs."""
