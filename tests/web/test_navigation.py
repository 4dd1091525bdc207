import re

import pytest

from tests.support.events import send
from tests.web.crawl import crawl
from tests.web.warehouse import Warehouse

MENU = ["Overview", "Incidents", "Lineage", "Catalogue", "Quality", "SLAs", "Alerts", "Connect", "Settings"]
ENTRY_OF_FOLDER = {
    "": "Overview", "search": None, "incidents": "Incidents", "report": "Incidents", "lineage": "Lineage",
    "datasets": "Catalogue", "jobs": "Catalogue", "runs": "Catalogue", "quality": "Quality", "checks": "Quality",
    "monitors": "Quality", "slas": "SLAs", "products": "SLAs", "alerts": "Alerts", "maintenance": "Alerts",
    "connect": "Connect", "settings": "Settings",
}  # fmt: skip


def links(page, opening):
    """The labels of a `nav`, and those of them that are lit."""
    found = re.findall(r"<a ([^>]*)>(?:<svg.*?</svg>)?(.*?)</a>", page.partition(opening)[2].partition("</nav>")[0])
    return [label for _, label in found], [label for attributes, label in found if "aria-current" in attributes]


@pytest.mark.parametrize(
    "tabs",
    [
        {"Incidents": "/incidents/", "Report": "/report/"},
        {"Datasets": "/datasets/", "Jobs": "/jobs/"},
        {
            "Dashboard": "/quality/",
            "Checks": "/checks/",
            "Anomalies": "/monitors/",
            "Monitors": "/monitors/tables/",
            "Rules": "/monitors/rules/",
        },
        {"SLAs": "/slas/", "Data products": "/products/"},
        {"Alerts": "/alerts/", "Maintenance": "/maintenance/"},
    ],
)
def test_each_tab_keeps_its_address_and_is_lit_there(sign_in, tabs):
    viewer = sign_in("viewer")

    for label, address in tabs.items():
        assert links(viewer.get(address).text, '<nav class="tabs"') == (list(tabs), [label])


def test_every_page_lights_its_entry_and_has_at_most_one_row_of_tabs(sign_in):
    admin = sign_in("admin")
    send(*Warehouse().events(1))

    pages = crawl(lambda address: admin.get(address, follow=True).getvalue().decode(), each=1)

    pages = {address: text for address, text in pages.items() if "<main" in text}
    assert {re.split("[/?#]", address)[1] for address in pages} == set(ENTRY_OF_FOLDER)
    for address, text in pages.items():
        entry = ENTRY_OF_FOLDER[re.split("[/?#]", address)[1]]
        assert links(text, '<nav id="nav"') == (MENU, [entry] if entry else []), address
        assert text.count('class="tabs"') <= 1, address


def test_the_tabs_of_settings_follow_the_role(sign_in):
    def tabs(role):
        return links(sign_in(role).get("/settings/", follow=True).text, '<nav class="tabs"')[0]

    assert tabs("editor") == ["Profile", "Password", "Environments"]
    assert tabs("admin") == ["Profile", "Password", "Environments", "Users", "Tokens", "Alert routes"]
