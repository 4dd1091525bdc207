"""The baseline for ingest: a Django view that only inserts the body, on the product's server and database settings."""

import sys
from pathlib import Path

from django.db import connection
from django.http import HttpResponse
from django.urls import path


def insert(request):
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO bare (body) VALUES (%s)", [request.body.decode()])
    return HttpResponse(status=201, headers={"Content-Length": "0"})


urlpatterns = [path("api/v1/lineage", insert), path("healthz", lambda request: HttpResponse())]


def application():
    from django.core.handlers.wsgi import WSGIHandler

    return WSGIHandler()


if __name__ == "__main__":
    import django
    from django.conf import settings
    from granian import Granian

    from observe.common import environment

    settings.configure(
        DATABASES={"default": environment.database(Path(sys.argv[2]))},
        ROOT_URLCONF=__name__,
        ALLOWED_HOSTS=["*"],
    )
    django.setup()
    connection.cursor().execute("CREATE TABLE IF NOT EXISTS bare (body text)")
    connection.close()
    server = Granian("", port=int(sys.argv[1]), interface="wsgi", blocking_threads=int(sys.argv[3]), log_level="error")
    server.serve(target_loader=application, wrap_loader=False)
