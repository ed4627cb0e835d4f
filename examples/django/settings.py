"""The least that Django needs. Connects as the PG* environment variables say."""

import os

INSTALLED_APPS = ["django.contrib.postgres", "articles"]
DATABASES = {
    "default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}
}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
