"""The page that takes dbt's artifacts by upload."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.backends.db import SessionStore
from django.db import close_old_connections
from django.http import HttpRequest, HttpResponse, parse_cookie
from django.shortcuts import redirect, render
from django.urls import reverse

from lineage.core.names import namespace_id
from lineage.dbt.files import MAX_ARTIFACT_BYTES, SCHEMAS, ArtifactError
from lineage.events.event import NotAnEventError
from lineage.graph.queries import namespaces
from lineage.ingest.dbt import JOB_NAMESPACE
from lineage.ingest.http import one_large_body
from lineage.secrets.redaction import redact_text
from lineage.store.models import Dataset
from observe.incidents.backlog import pending
from observe.pipeline.artifacts import TOO_LARGE, NoNamespaceError, describe, import_artifacts
from observe.pipeline.tasks import wake
from observe.quality.models import Check
from observe.web.common import params
from observe.web.common.roles import require_role


class UploadForm(forms.Form):
    namespace = forms.CharField(
        label="The warehouse's namespace",
        required=False,
        max_length=500,
        widget=forms.TextInput({"list": "namespaces", "placeholder": "postgres://db:5432", "autocomplete": "off"}),
        help_text="From the dbt profile: postgres://HOST:PORT, snowflake://ACCOUNT, databricks://HOST or "
        "duckdb://PATH. BigQuery needs none. Use the host name that your other tools use.",
    )
    job_namespace = forms.CharField(
        label="The jobs' namespace",
        required=False,
        max_length=500,
        initial=JOB_NAMESPACE,
        help_text="If the pipeline sets OPENLINEAGE_NAMESPACE, give the same here.",
    )


def body_limit(cookies: str) -> int:
    """Gives the size up to which an upload is read. Only somebody who is signed in may send a large one."""
    close_old_connections()
    is_signed_in = SESSION_KEY in SessionStore(parse_cookie(cookies).get(settings.SESSION_COOKIE_NAME))
    return MAX_ARTIFACT_BYTES if is_signed_in else settings.DATA_UPLOAD_MAX_MEMORY_SIZE or 0


def upload(request: HttpRequest) -> HttpResponse:
    form = UploadForm(request.POST if request.method == "POST" else None)
    if form.is_bound:
        require_role(request, "admin")
    if form.is_valid():
        try:
            with one_large_body:
                received, namespace = import_artifacts(_files(request), **form.cleaned_data)
        except NotAnEventError as error:
            field = "namespace" if isinstance(error, NoNamespaceError) else None
            form.add_error(field, f"Nothing was stored: {error}.")
        else:
            wake()
            messages.success(request, describe(received))
            for warning in received.warnings:
                messages.warning(request, warning)
            return redirect(reverse("connect-dbt", query={"found": namespace_id(redact_text(namespace))}))
    context = {"form": form, "namespaces": [shown for _, shown in namespaces()]} | _found(request)
    return render(request, "connect/upload.html", context, status=400 if form.is_bound else 200)


def _files(request: HttpRequest) -> dict[str, bytes]:
    """Knows each file by the start of its name, since a browser saves a second copy as "manifest (1).json"."""
    if int(request.META.get("CONTENT_LENGTH") or 0) > MAX_ARTIFACT_BYTES:
        raise ArtifactError(TOO_LARGE)
    files = {}
    for file in request.FILES.getlist("files"):
        name = next((name for name in SCHEMAS if str(file.name).lower().startswith(name)), None)
        if name in files:
            raise ArtifactError(f"{name}.json was chosen twice. Choose the files of one run")
        if name:
            files[name] = file.read()
    return files


def _found(request: HttpRequest) -> dict[str, Any]:
    if not (key := params.as_id(params.text(request, "found"))):
        return {}
    tables = Dataset.objects.filter(namespace_id=key)
    checks = Check.objects.filter(dataset__in=tables).exclude(status="retired")
    counts = {"tables": tables.count(), "checks": checks.count(), "failed": checks.filter(status="failed").count()}
    return {"found": key, "pending": pending(), **counts}
