"""The menu, and the tabs of each of its sections."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from django.http import HttpRequest

from observe.accounts.models import User
from observe.common.urls import page_path


class Tab(NamedTuple):
    page: str  # This is the page's name in `observe.web.urls`.
    label: str
    is_for: Callable[[User], bool] = lambda user: True


class Section(NamedTuple):
    """An entry of the menu. It leads to its first tab, and holds every page whose address starts with a tab's."""

    label: str
    icon: str
    tabs: Sequence[Tab]
    other_pages: Sequence[str] = ()  # These pages belong to it, although their addresses do not say so.


class Link(NamedTuple):
    href: str
    label: str
    is_current: bool
    icon: str = ""


def _is_admin(user: User) -> bool:
    return user.is_admin


SECTIONS = [
    Section("Overview", "home", [Tab("overview", "Overview")]),
    Section("Incidents", "incident", [Tab("incidents", "Incidents"), Tab("report", "Report")]),
    Section("Lineage", "lineage", [Tab("explorer", "Lineage")]),
    Section("Catalogue", "dataset", [Tab("datasets", "Datasets"), Tab("jobs", "Jobs")], ["run"]),
    Section(
        "Quality",
        "chart",
        [
            Tab("quality", "Dashboard"),
            Tab("checks", "Checks"),
            Tab("anomalies", "Anomalies"),
            Tab("monitor-coverage", "Monitors"),
            Tab("monitor-rules", "Rules"),
        ],
    ),
    Section("SLAs", "clock", [Tab("slas", "SLAs"), Tab("products", "Data products")]),
    Section("Alerts", "mail", [Tab("alerts", "Alerts"), Tab("maintenance", "Maintenance")]),
    Section(
        "Connect",
        "plug",
        [
            Tab("connect", "Set up"),
            Tab("connect-dbt", "Upload from dbt"),
            Tab("connect-problems", "Problems"),
            Tab("connect-twins", "Twins and merges"),
            Tab("connections", "Warehouses"),
            Tab("connect-assistants", "Assistants"),
        ],
    ),
    Section(
        "Settings",
        "settings",
        [
            Tab("profile", "Profile"),
            Tab("password", "Password", lambda user: user.may_use_password),
            Tab("environments", "Environments"),
            Tab("users", "Users", _is_admin),
            Tab("tokens", "Tokens", _is_admin),
            Tab("routes", "Alert routes", _is_admin),
        ],
    ),
]


def section_of(request: HttpRequest) -> Section | None:
    """Finds the section of a page. Every address starts with the overview's, so the overview holds only itself."""
    here = _page_name(request)
    for section in SECTIONS:
        if here in section.other_pages or any(
            tab.page == here or (tab.page != "overview" and request.path.startswith(page_path(tab.page)))
            for tab in section.tabs
        ):
            return section
    return None


def menu(request: HttpRequest) -> list[Link]:
    current = section_of(request)
    return [Link(page_path(one.tabs[0].page), one.label, one is current, one.icon) for one in SECTIONS]


def tabs_of(section: Section, request: HttpRequest, user: User) -> list[Link]:
    """Lists a section's tabs on the pages that they lead to. A page about one thing has crumbs in their place."""
    here = _page_name(request)
    if len(section.tabs) < 2 or all(tab.page != here for tab in section.tabs):
        return []
    return [Link(page_path(tab.page), tab.label, tab.page == here) for tab in section.tabs if tab.is_for(user)]


def _page_name(request: HttpRequest) -> str | None:
    return request.resolver_match.url_name if request.resolver_match else None
