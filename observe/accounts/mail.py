"""Emails that carry a link, and their retries.

They bypass the outbox, which would store the secret. Each attempt makes a new secret for the same link and stores only
its hash. Whatever ends the link, such as its use or its withdrawal, therefore also ends the retries.
"""

import logging
from datetime import timedelta

from django.conf import settings
from django.core.mail import EmailMessage
from django.db.models import Q, QuerySet
from django.template.loader import render_to_string
from django.utils import timezone

from lineage.store.work import Lease, backoff
from observe.accounts import links
from observe.accounts.models import SignInLink, User, digest
from observe.common.delivery import NO_SERVER, DeliveryError, deliver
from observe.common.wording import shorten

logger = logging.getLogger(__name__)

Kind = SignInLink.Kind
LEASE = timedelta(minutes=3)  # This outlasts an attempt in which every step waits for the mail server's timeout.
SUBJECTS: dict[str, str] = {
    Kind.INVITATION: "You are invited to Lineage Observe",
    Kind.RESET: "Reset your Lineage Observe password",
}
# A reset that arrives long after it was asked for would look like somebody else's doing.
GIVE_UP_AFTER: dict[str, timedelta] = {Kind.INVITATION: timedelta(days=1), Kind.RESET: timedelta(hours=3)}


def request_reset(user: User) -> None:
    """Leaves the email to a worker, because a wait for the mail server would reveal that the account exists."""
    if not user.links.filter(mail_due_at__isnull=False).exists():
        links.issue(Kind.RESET, user=user, mail_due_at=timezone.now())


def send_invitation(secret: str) -> None:
    """Makes the first attempt at once, so that the admin sees how it went."""
    if settings.EMAIL_CONFIGURED and (link := links.find(secret)) and not link.mail_attempts:
        _attempt(link, secret)


def due_links() -> QuerySet[SignInLink]:
    return links.usable().filter(mail_due_at__lte=timezone.now()).order_by("mail_due_at")


def send_due() -> None:
    for link in due_links():
        _attempt(link, links.new_secret())


def undelivered() -> QuerySet[SignInLink]:
    return SignInLink.objects.exclude(mail_error="").select_related("user").order_by("-id")


def _attempt(link: SignInLink, secret: str) -> None:
    lease, attempts = Lease(SignInLink.objects.filter(id=link.id), "mail_due_at", LEASE), link.mail_attempts + 1
    if not lease.take(Q(mail_attempts=link.mail_attempts), mail_attempts=attempts, mail_digest=digest(secret)):
        return
    try:
        _send(link, secret)
    except DeliveryError as error:
        reason = shorten(str(error).replace(secret, "…"), 500)  # A spam filter may quote the link that it refused.
        logger.warning("Could not send the %s email: %s", link.kind, reason)
        now, issued_at = timezone.now(), link.expires_at - links.LIFETIMES[Kind(link.kind)]
        final = error.final or now - issued_at > GIVE_UP_AFTER[link.kind]
        lease.release(None if final else now + backoff(attempts), mail_error=reason)
    else:
        lease.release(mail_error="")


def _send(link: SignInLink, secret: str) -> None:
    if not settings.EMAIL_CONFIGURED:
        raise DeliveryError(NO_SERVER, final=True)
    context = {"link": links.address_of(secret), "by": link.issued_by, "role": link.role, "username": link.user}
    text = render_to_string(f"accounts/mail/{link.kind}.txt", context)
    deliver(EmailMessage(SUBJECTS[link.kind], text, to=[link.recipient]))
