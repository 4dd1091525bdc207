"""The journeys of test_demo.py, on events that real Airflow and dbt sent."""

import pytest
from playwright.sync_api import expect

from tests.support.events import DATA
from tests.web.browser import steps


@pytest.mark.one_database
@pytest.mark.parametrize(
    ("recordings", "check", "origin", "column", "downstream"),
    [
        (
            ["airflow-3.3/01_healthy", "airflow-3.3/04_a_null_amounts"],
            "revenue_is_present",
            "shop.raw.orders",
            "amount",
            "shop.marts.daily_summary",
        ),
        (
            ["dbt-build/01_healthy", "dbt-build/04_a_source_nulls"],
            "not_null_stg_invoices_amount_local",
            "billing.raw.invoices",
            "amt",
            "billing.analytics_staging.stg_invoices",
        ),
    ],
    ids=["airflow", "dbt"],
)
def test_journeys(install, open_page, recordings, check, origin, column, downstream):
    app = install()
    app.run("import", *(DATA / f"{name}.jsonl.xz" for name in recordings))
    page = open_page(app)
    steps.create_admin(page, app.serve())

    steps.check_to_origin(page, check)
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"{origin}.{column}")
    steps.acknowledge(page)
    steps.follow_column(page, origin, column)
    expect(steps.card(page, downstream).locator(".lit").first).to_be_attached()
    steps.create_sla(page, downstream, "fresh-enough")
    page.goto("/")
    expect(page.locator("section", has_text="All SLAs")).to_contain_text("fresh-enough")
