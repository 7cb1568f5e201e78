"""The portal's settings, kept away from any deployment that the environment names."""

import atexit
import os
import shutil
import tempfile

for _name in [name for name in os.environ if name.startswith("COMMISSURE_") and name != "COMMISSURE_TEST_DATA"]:
    del os.environ[_name]
os.environ["COMMISSURE_HOME"] = tempfile.mkdtemp(prefix="commissure-tests-")
atexit.register(shutil.rmtree, os.environ["COMMISSURE_HOME"], ignore_errors=True)

from portal.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# On disk rather than in memory, so that threads wait for each other as they do in a deployment.
DATABASES["default"]["TEST"] = {"NAME": HOME / "test.sqlite3"}  # noqa: F405
