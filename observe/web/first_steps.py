"""The three steps through which a new installation is led. Each is ticked off by what has happened."""

from typing import NamedTuple

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from lineage.store.models import Event
from observe.accounts.models import FirstStepsHidden
from observe.alerts.models import Message
from observe.warehouses.models import Connection
from observe.web.common.roles import action_for, signed_in


class FirstSteps(NamedTuple):
    has_events: bool  # A producer has sent one. What a connection measures does not count.
    connection: Connection | None  # This is one that has answered, if any has.
    test: Message | None  # This is the latest test alert that was delivered, or else the latest that was written.
    has_mail_server: bool
    has_default_recipients: bool

    @property
    def is_connected(self) -> bool:
        return bool(self.connection and self.connection.answered_at)

    @property
    def is_tested(self) -> bool:
        return bool(self.test and self.test.state == Message.State.SENT)

    @property
    def done(self) -> int:
        return self.has_events + self.is_connected + self.is_tested


def first_steps() -> FirstSteps:
    connections = Connection.objects.order_by("name")
    tests = Message.objects.filter(kind=Message.Kind.TEST).defer("text", "body", "parts").order_by("-id")
    return FirstSteps(
        has_events=Event.objects.filter(own=None).exists(),
        connection=min(connections, key=lambda one: one.answered_at is None, default=None),
        test=tests.filter(state=Message.State.SENT).first() or tests.first(),
        has_mail_server=settings.EMAIL_CONFIGURED,
        has_default_recipients=bool(settings.ALERT_EMAILS),
    )


def steps_to_offer(request: HttpRequest) -> FirstSteps | None:
    """Gives the steps to an admin, until one hides them. Nobody else could finish or hide them."""
    return first_steps() if signed_in(request).is_admin and not FirstStepsHidden.objects.exists() else None


@action_for("admin")
def hide_or_show(request: HttpRequest) -> HttpResponse:
    if "hide" in request.POST:
        FirstStepsHidden.objects.get_or_create(id=FirstStepsHidden.ONLY_ID)
    else:
        FirstStepsHidden.objects.all().delete()
    return redirect("overview")
