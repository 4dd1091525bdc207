"""Keeps environments up to date as the pipeline refreshes datasets and jobs."""

from collections.abc import Collection

from django.utils import timezone

from lineage.store.bulk import select_ids
from lineage.store.models import Job
from lineage.store.refresh_queue import defer_refresh
from observe.environments.assigning import stored_environments
from observe.environments.incidents import revisit_incidents
from observe.quality.days import move_days


def follow_assignments(ids: Collection[int], moved: set[int]) -> None:
    """The caller holds the refresh requests of these datasets and jobs. `moved` is what `assign` returned for them."""
    revisit(select_ids(Job, "id", "id", moved.difference(ids)))
    move_days(stored_environments(ids))
    revisit_incidents(moved)


def revisit(ids: Collection[int]) -> None:
    """Asks for a refresh of datasets and jobs whose environment changed while their request was not held.

    That refresh moves their daily counts, and corrects what another worker may have stored meanwhile. It is not live,
    so it leads to no alert.
    """
    defer_refresh(dict.fromkeys(ids, timezone.now()))
