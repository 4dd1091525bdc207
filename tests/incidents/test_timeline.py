"""A timeline says when each thing was learned."""

from django.utils import timezone

from observe.incidents.models import TimelineEntry
from tests.support.events import at
from tests.support.world import check, write


def test_a_merge_and_a_new_origin_are_dated_when_they_happen(world):
    world.send(write("raw", at(-90)), check("a", at(-80), True), check("b", at(-80), True))
    world.send(check("a", at(-5), False), check("b", at(-5), False))
    world.jump(at(60))
    before = timezone.now()
    world.send(write("raw", at(-30)), *(write(name, at(when), inputs=["raw"]) for name in "ab" for when in (-85, -20)))
    lines = TimelineEntry.objects.filter(kind__in=["merged", "origin"])
    assert {(line.kind, line.at >= before) for line in lines} == {("merged", True), ("origin", True)}
