"""What a study is, how a method is written, the methods themselves, and their results.

Nothing here knows of Django, Celery, masks or a site's files.
"""

VERSION = "0.1.0"
