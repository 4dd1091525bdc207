from datetime import UTC, datetime, timedelta

import pytest
from openlineage.client.serde import Serde

from observe.demo.events import events_of
from observe.demo.scheduler import history
from observe.demo.warehouse import Warehouse
from observe.incidents.effects import without_effects
from observe.incidents.models import Incident
from observe.monitors.models import Anomaly
from observe.quality.models import Check
from observe.quality.terms import Dimension
from tests.support.events import send


@pytest.mark.django_db
@pytest.mark.slow
@pytest.mark.parametrize(("day", "second_day"), [(4, [("shop.marts.orders", "rows written")]), (7, [])])
def test_each_fault_is_traced_to_where_it_was_put(time_machine, day, second_day):
    """If the demo ends on a Monday, a monitor notices the join's extra rows only on their second day."""
    time_machine.move_to(now := datetime(2027, 1, day, 4, 15, tzinfo=UTC))
    runs = history(now - timedelta(hours=3), Warehouse())
    send(*(Serde.to_dict(event) for run in runs for event in events_of(run, until=now)))

    assert {(each.state, each.origin.dataset.name, each.origin.cause) for each in Incident.objects.all()} == {
        ("open", "storefront.orders", "bad_data"),
        ("open", "storefront.customers", "bad_data"),
        ("open", "carriers/parcels", "bad_data"),
        ("open", "shop.raw.stock", "job_failure"),
        ("open", "shop.staging.shipments", "code_change"),
        ("open", "shop.staging.units_sold", "code_change"),
        ("resolved", "storefront.orders", "bad_data"),
        ("resolved", "carriers/parcels", "bad_data"),
        ("resolved", "payments/settlements", "schema_change"),
        ("resolved", "shop.staging.customers", "code_change"),
        ("resolved", "shop.marts.daily_revenue", "check_change"),
    }
    unchecked = Incident.objects.get(state="open", dataset__name="carriers/parcels")
    assert set(unchecked.failures.values_list("kind", flat=True)) == {"anomaly"}
    assert sorted(without_effects(Anomaly.objects.all()).values_list("dataset__name", "name")) == [
        *second_day,
        ("shop.raw.customers", "email.nulls"),
        ("shop.raw.orders", "amount.nulls"),
        ("shop.raw.orders", "rows written"),
        ("shop.raw.payments", "schema"),
        ("shop.raw.shipments", "rows written"),
    ]
    assert sorted(Check.objects.filter(dataset__name="shop.marts.customer_spend").values_list("label", flat=True)) == [
        "`customer_id` unique",
        "`orders` between 1 and 50",
        "`spend` not null",
        "row count between 300 and 700",
    ]
    assert {check.dimension for check in Check.objects.all()} == set(Dimension.values)
    assert {check.tool for check in Check.objects.all()} == {"airflow", "dbt", "great_expectations", "soda"}
