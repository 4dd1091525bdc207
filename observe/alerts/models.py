from django.conf import settings
from django.db import models

from lineage.core.ids import make_id
from observe.common.urls import page_path
from observe.incidents.models import Incident
from observe.quality.terms import Severity
from observe.scope.products.models import Product


class Destination(models.Model):
    """A place that alerts go to. Routes that name the same place share it, and so share its threads and its pace."""

    id = models.BigIntegerField(primary_key=True, help_text="A hash of the channel, the address and the options.")
    channel = models.TextField(help_text="The name of one of `observe.alerts.channels`.")
    address = models.TextField(help_text="A secret address is erased once no route uses it.")
    options = models.JSONField(default=dict, help_text="Whatever else the channel needs to send there.")
    paused_until = models.DateTimeField(null=True, help_text="Set by a rate limit, or by the receiver's Retry-After.")

    @classmethod
    def at(cls, channel: str, address: str, options: dict[str, str] | None = None) -> "Destination":
        """Returns the destination without saving it. It equals the stored one, if there is one."""
        options = options or {}
        id = make_id("destination", channel, address, *(text for item in sorted(options.items()) for text in item))
        return cls(id=id, channel=channel, address=address, options=options)


class Route(models.Model):
    """Sends the alerts that match its conditions. Each condition that is set must match with one of its values."""

    name = models.CharField(max_length=200, unique=True)
    owners = models.JSONField(default=list)
    tags = models.JSONField(default=list)
    namespaces = models.JSONField(default=list)
    datasets = models.JSONField(default=list, help_text="Patterns of names.")
    exposures = models.JSONField(default=list, db_default=[], help_text="Patterns of affected exposures' names.")
    products = models.ManyToManyField(Product, related_name="routes")
    kinds = models.JSONField(default=list)
    environments = models.JSONField(default=list, db_default=[], help_text="Names. Empty means production.")
    severity = models.TextField(choices=Severity, default=Severity.ERROR, help_text="The lowest severity to send.")
    destinations = models.ManyToManyField(Destination, related_name="routes")
    escalate_after = models.DurationField(null=True, help_text="How long an incident may go unacknowledged.")
    escalations = models.ManyToManyField(Destination, related_name="escalating_routes")

    def __str__(self) -> str:
        return self.name

    @property
    def conditions(self) -> list[tuple[str, list[str]]]:
        keys = ("environments", "kinds", "owners", "tags", "namespaces", "datasets", "exposures")
        found = {key.removesuffix("s"): getattr(self, key) for key in keys}
        found["product"] = [product.name for product in self.products.all()]
        return [(label, values) for label, values in found.items() if values]


class Watch(models.Model):
    """A person who wants to hear about a dataset or a product."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="watches")
    name_id = models.BigIntegerField(null=True, db_index=True)
    product = models.ForeignKey(Product, models.CASCADE, null=True, related_name="watches")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["user", "name_id"], name="watch_dataset_once"),
            models.UniqueConstraint(fields=["user", "product"], name="watch_product_once"),
        ]


class RecipientState(models.Model):
    """What one recipient last heard of an incident."""

    VALUES = ("subscriptions", "open", "severity", "sla_missed", "thread", "opened_at")

    incident = models.ForeignKey(Incident, models.PROTECT, related_name="+", db_index=False)
    destination = models.ForeignKey(Destination, models.PROTECT, related_name="+")
    subscriptions = models.JSONField(default=list, help_text="Why the recipient was told. See `alerts.audience`.")
    open = models.BooleanField()
    severity = models.TextField(choices=Severity)
    sla_missed = models.BooleanField()
    thread = models.TextField(help_text="The key of the first message.")
    opened_at = models.DateTimeField(null=True, help_text="When the recipient was last told that the incident opened.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["incident", "destination"], name="recipient_state_once")]
        indexes = [models.Index(fields=["incident"], condition=models.Q(open=True), name="told_open")]


class WithheldAlert(models.Model):
    """An open incident whose news did not go to production's recipients, because it is in another environment."""

    incident_id = models.BigIntegerField(primary_key=True)


class Message(models.Model):
    """One alert to one recipient. It is rendered once, so that every attempt sends the same text."""

    class Kind(models.TextChoices):
        OPENED = "opened"
        WORSE = "worse"
        ACKNOWLEDGED = "acknowledged"
        RESOLVED = "resolved"
        AT_RISK = "at_risk", "At risk"
        DIGEST = "digest"
        REPORT = "report"
        TEST = "test"

    class State(models.TextChoices):
        WAITING = "waiting"
        SENT = "sent"
        FAILED = "failed"
        UNSENT = "unsent", "Not sent"

    key = models.CharField(max_length=200, unique=True, help_text="Its Message-ID, without the brackets.")
    thread = models.TextField(help_text="The key of the first message of its thread.")
    kind = models.TextField(choices=Kind)
    incident_id = models.BigIntegerField(null=True, db_index=True)
    destination = models.ForeignKey(Destination, models.PROTECT, related_name="+")
    parts = models.JSONField(default=list, help_text="The message's `Part` list, kept until it is sent.")
    label = models.TextField(help_text="The recipient's name, with no secret in it.")
    subject = models.TextField()
    text = models.TextField()
    body = models.TextField(help_text="HTML for an email, else JSON.")
    created_at = models.DateTimeField(db_index=True)

    state = models.TextField(choices=State)
    attempts = models.IntegerField(default=0)
    next_attempt_at = models.DateTimeField(null=True, help_text="During an attempt, the end of the sender's lease.")
    sent_at = models.DateTimeField(null=True)
    error = models.TextField(default="")

    class Meta:
        indexes = [
            models.Index(fields=["state", "id"], name="message_state"),
            models.Index(fields=["thread"], condition=models.Q(state="waiting"), name="message_thread"),
            models.Index(
                fields=["next_attempt_at"], condition=models.Q(next_attempt_at__isnull=False), name="message_due"
            ),
        ]

    def __str__(self) -> str:
        return self.subject

    def get_absolute_url(self) -> str:
        return page_path("alert", self.id)
