import os

from django.core.wsgi import get_wsgi_application
from django.db import connections

from config import data_dir

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
data_dir.prepare(data_dir.locate())
application = get_wsgi_application()

from core.encryption import check_keys  # noqa: E402 (its model needs the apps loaded)

check_keys()
connections.close_all()  # gunicorn forks after this
