import re

import pytest
from django.urls import reverse

from observe.incidents.models import Incident
from observe.monitors.models import Monitor
from tests.support.events import assertion, at, checked, event


@pytest.mark.slow
def test_the_monitor_of_a_checks_values_has_the_checks_label(world, sign_in):
    def result(day, largest):
        kind = "expect_column_max_to_be_between"
        found = assertion(kind, "fine", name=kind, expected="max_value=9000", actual=str(largest))
        return event("check", at(0, day), inputs=[checked("shop.loans", found)])

    world.jump(at(3, 9))
    world.send(*(result(day, 10) for day in range(9)), result(9, 5000))
    monitor, incident, client = Monitor.objects.get(), Incident.objects.get(), sign_in()
    assert incident.title.startswith('"maximum of fine at most 9000" anomaly: ')
    tab = f"/datasets/{monitor.dataset_id}/?tab=monitors"
    for page in ("/monitors/", reverse("monitor-coverage"), tab, incident.get_absolute_url()):
        shown = re.sub(r"<[^>]*>", "", client.get(page).text)
        assert "maximum of fine at most 9000" in shown
        assert monitor.name not in shown
    assert "<title>maximum of fine at most 9000 of shop.loans" in client.get(monitor.get_absolute_url()).text
