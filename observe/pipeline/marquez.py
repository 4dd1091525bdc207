"""Imports the history of a Marquez server, and remembers how far it has come."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from urllib.parse import urlsplit

from django.utils import timezone

from lineage.core.ids import make_id
from lineage.events.event import NotAnEventError
from lineage.events.values import mapping
from lineage.ingest.acceptance import Accepted, accept
from lineage.ingest.marquez import events_url, read_pages
from observe.pipeline.importing import import_events
from observe.pipeline.models import ImportPosition

BEGINNING = datetime(1970, 1, 1, tzinfo=UTC)


class MarquezImport:
    def __init__(self, address: str, api_key: str, restart: bool) -> None:
        self._url, self._api_key, self._began = events_url(address), api_key, timezone.now()
        parts = urlsplit(self._url)
        self._id = make_id("marquez", parts.netloc.rpartition("@")[2].lower(), parts.path)
        stored = ImportPosition.objects.filter(id=self._id).values_list("at", flat=True)
        self.resumes_at = None if restart else stored.first()

    def run(self, on_page: Callable[[int, int], None], on_bad: Callable[[str], None]) -> tuple[int, int]:
        """`on_page` gets the numbers of events read and still to come. Returns those of new and of repeated ones."""
        return import_events(self._events(on_page, on_bad), self._note_stored)

    def _events(self, on_page: Callable[[int, int], None], on_bad: Callable[[str], None]) -> Iterator[Accepted]:
        done = 0
        for page in read_pages(self._url, self._api_key, self.resumes_at or BEGINNING):
            for event in page.events:
                try:
                    yield accept(event)
                except NotAnEventError as error:
                    on_bad(f"Marquez's event at {str(mapping(event).get('eventTime'))[:40]!r}: {error}")
            on_page(done := done + len(page.events), page.remaining)

    def _note_stored(self, batch: list[Accepted]) -> None:
        """An event that is dated in the future must not make the next import pass over those that come before it."""
        if times := [one.event.at for one in batch if one.event.at <= self._began]:
            ImportPosition.objects.update_or_create(id=self._id, defaults={"at": times[-1]})
