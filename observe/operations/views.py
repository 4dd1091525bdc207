from django.http import HttpRequest, JsonResponse


def healthz(request: HttpRequest) -> JsonResponse:
    """The process answers. It asks nothing of the database, because a restart would not mend that."""
    return JsonResponse({"status": "ok"})
