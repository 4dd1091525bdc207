"""Filters incidents by the words that their rows show."""

from django.db.models import Q, QuerySet, TextField, Value
from django.db.models.fields.json import KT
from django.db.models.functions import Coalesce, Replace
from django.utils import timezone

from observe.catalog.search import each_word, has_word
from observe.incidents.endings import REASONS, Ending, closing_reason
from observe.incidents.models import Failure, Incident
from observe.incidents.titles import CAUSES, WHAT_BROKE
from observe.scope.environments.queries import with_environment
from observe.web.common.params import as_id

FIELDS = ("title", "origin_summary", "owners", "acknowledged_by", "ended_by", "assignee__username")


def matching_incidents(rows: QuerySet[Incident], words: str) -> QuerySet[Incident]:
    """Keeps the incidents whose rows show each of the words."""
    if not words:
        return rows
    described = rows.alias(
        origin_summary=Replace(_of_origin("summary"), Value("`"), output_field=TextField()),
        origin_cause=_of_origin("cause"),
    )
    return described.filter(each_word(words, lambda word: _shows(word.strip(".,:") or word)))


def _of_origin(key: str) -> Coalesce:
    return Coalesce(KT(f"stated_origin__{key}"), KT(f"answer__{key}"), output_field=TextField())


def _shows(word: str) -> Q:
    failures, is_open = Failure.objects.filter(retracted=False), Q(state=Incident.State.OPEN)
    unassigned = is_open & Q(assignee=None)
    labels = [
        *((label, Q(origin_cause=cause)) for cause, label in CAUSES.items()),
        *(
            (" ".join(forms), Q(id__in=failures.filter(kind=kind).values("incident")))
            for kind, forms in WHAT_BROKE.items()
        ),
        ("table tables affected", Q(impact_count__gt=0)),
        ("muted", Q(muted_until__gt=timezone.now())),
        ("unassigned", unassigned & Q(acknowledged_at=None)),
        ("seen by", Q(assignee=None, acknowledged_at__isnull=False)),
        ("slow run", Q(answer__overran=True, stated_origin__isnull=True)),
        ("was were", ~is_open & Q(impact_count__gt=0)),
        ("resolved", Q(ending=Ending.RECOVERED)),
        *((f"closed {closing_reason(ending, '')}", Q(ending=ending)) for ending in REASONS),
        ("by", ~Q(ended_by="")),
    ]
    return Q(
        has_word(word, *FIELDS),
        Q(impact_count=as_id(word[:9]) or -1),
        is_open & Q(severity__iexact=word),
        Q(id__in=failures.filter(has_word(word, "name", "label")).values("incident")),
        Q(id__in=with_environment(Incident.objects.all()).filter(Q(environment__iexact=word)).values("id")),
        # A label matches only by whole words. Otherwise a search for part of a table's name could match a label too.
        *(condition for label, condition in labels if word.lower() in label.lower().replace(",", "").split()),
        _connector=Q.OR,
    )
