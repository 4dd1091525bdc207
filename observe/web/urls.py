"""The address of every page. Code and templates refer to a page by its name here."""

from django.contrib.auth.views import LogoutView
from django.urls import path, register_converter
from django.urls.converters import IntConverter
from django.views.generic import RedirectView

from observe.web import (
    check_rules,
    checks,
    datasets,
    environments,
    exposures,
    first_steps,
    hiding,
    impact,
    jobs,
    maintenance,
    overview,
    patterns,
    products,
    quality,
    reports,
    search,
    warehouses,
)
from observe.web.accounts import profile, sign_in, sso, tokens, unsent, users
from observe.web.alerts import routes
from observe.web.alerts import views as alerts
from observe.web.common import assets, params
from observe.web.connect import merges, upload
from observe.web.connect import views as connect
from observe.web.explorer import views as explorer
from observe.web.incidents import failing_rows
from observe.web.incidents import page as incident_page
from observe.web.incidents import views as incidents
from observe.web.monitors import rules as monitor_rules
from observe.web.monitors import views as monitors
from observe.web.runs import views as runs
from observe.web.slas import views as slas


class IdConverter(IntConverter):
    """Answers 404 for a number that is too large for the database."""

    def to_python(self, value: str) -> int:
        if (found := params.as_id(value)) is None:
            raise ValueError(value)
        return found


register_converter(IdConverter, "key")

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("first-steps/", first_steps.hide_or_show, name="first-steps"),
    path("assets/plotly.js", assets.plotly, name="plotly"),
    path("search/", search.results, name="search"),
    path("incidents/", incidents.incident_list, name="incidents"),
    path("incidents/<key:id>/", incident_page.incident, name="incident"),
    path("incidents/failures/<key:id>/rows/", failing_rows.sample, name="failing-rows"),
    path("incidents/<key:id>/<slug:action>/", incidents.act, name="incident-action"),
    path("lineage/", explorer.explorer, name="explorer"),
    path("lineage/find/", explorer.find, name="explorer-find"),
    path("lineage/panel/<key:id>/", explorer.panel, name="explorer-panel"),
    path("quality/", quality.dashboard, name="quality"),
    path("quality/export/", quality.export, name="quality-export"),
    path("datasets/", datasets.dataset_list, name="datasets"),
    path("datasets/<key:id>/", datasets.dataset, name="dataset"),
    path("datasets/<key:id>/impact/export/", impact.export, name="impact-export"),
    path("datasets/<key:dataset_id>/checks/new/", check_rules.edit, name="new-check-rule"),
    path("datasets/<key:dataset_id>/checks/add/", check_rules.add, name="add-check-rule"),
    path("datasets/<key:dataset_id>/checks/run/", check_rules.run, name="run-check-rules"),
    path("datasets/<key:dataset_id>/checks/<key:id>/", check_rules.edit, name="edit-check-rule"),
    path("datasets/<key:dataset_id>/checks/<key:id>/delete/", check_rules.delete, name="delete-check-rule"),
    path("datasets/exposures/", exposures.exposure_list, name="exposures"),
    path("datasets/exposures/<key:id>/", exposures.exposure, name="exposure"),
    path("datasets/exposures/<key:id>/delete/", exposures.delete, name="delete-exposure"),
    path("datasets/hidden/", hiding.rule_list, name="hidden"),
    path("datasets/hidden/<key:id>/", hiding.hide, name="hide"),
    path("datasets/hidden/rules/<key:id>/delete/", hiding.delete, name="delete-hiding-rule"),
    path("report/", reports.report, name="report"),
    path("report/export/", reports.export, name="report-export"),
    path("report/subscription/", reports.set_subscription, name="report-subscription"),
    path("patterns/<slug:key>/", patterns.count, name="count-patterns"),
    path("maintenance/", maintenance.window_list, name="maintenance"),
    path("maintenance/new/", maintenance.edit, name="new-window"),
    path("maintenance/<key:id>/", maintenance.edit, name="edit-window"),
    path("maintenance/<key:id>/end/", maintenance.end, name="end-window"),
    path("maintenance/<key:id>/delete/", maintenance.delete, name="delete-window"),
    path("checks/", checks.check_list, name="checks"),
    path("checks/<key:id>/", checks.check, name="check"),
    path("checks/<key:id>/<slug:action>/", checks.act, name="check-action"),
    path("monitors/", monitors.anomaly_list, name="anomalies"),
    path("monitors/tables/", monitors.coverage, name="monitor-coverage"),
    path("monitors/<key:id>/", monitors.monitor, name="monitor"),
    path("monitors/<key:id>/settings/", monitor_rules.set_own_rule, name="monitor-settings"),
    path("monitors/anomalies/<key:id>/mark/", monitors.mark, name="mark-anomaly"),
    path("monitors/incidents/<key:id>/mark/", monitors.mark_incident, name="mark-anomalies"),
    path("monitors/rules/", monitor_rules.rule_list, name="monitor-rules"),
    path("monitors/rules/new/", monitor_rules.edit, name="new-monitor-rule"),
    path("monitors/rules/<key:id>/", monitor_rules.edit, name="edit-monitor-rule"),
    path("monitors/rules/<key:id>/delete/", monitor_rules.delete, name="delete-monitor-rule"),
    path("jobs/", jobs.job_list, name="jobs"),
    path("jobs/<key:id>/", jobs.job, name="job"),
    path("runs/<str:key>/", runs.run, name="run"),
    path("events/<key:id>/", runs.event, name="event"),
    path("slas/", slas.index, name="slas"),
    path("slas/new/", slas.edit, name="new-sla"),
    path("slas/preview/", slas.preview_form, name="preview-sla"),
    path("slas/names/", slas.names, name="sla-names"),
    path("slas/<key:id>/", slas.detail, name="sla"),
    path("slas/<key:id>/edit/", slas.edit, name="edit-sla"),
    path("slas/<key:id>/pause/", slas.pause, name="pause-sla"),
    path("slas/<key:id>/delete/", slas.delete, name="delete-sla"),
    path("products/", products.index, name="products"),
    path("products/new/", products.edit, name="new-product"),
    path("products/preview/", products.preview_form, name="preview-product"),
    path("products/<key:id>/", products.detail, name="product"),
    path("products/<key:id>/edit/", products.edit, name="edit-product"),
    path("products/<key:id>/delete/", products.delete, name="delete-product"),
    path("alerts/", alerts.index, name="alerts"),
    path("alerts/test/", alerts.test, name="test-alert"),
    path("alerts/<key:id>/", alerts.detail, name="alert"),
    path("alerts/watch/datasets/<key:id>/", alerts.watch_dataset, name="watch-dataset"),
    path("alerts/watch/products/<key:id>/", alerts.watch_product, name="watch-product"),
    path("settings/routes/", routes.route_list, name="routes"),
    path("settings/routes/new/", routes.edit, name="new-route"),
    path("settings/routes/<key:id>/", routes.edit, name="edit-route"),
    path("settings/routes/<key:id>/delete/", routes.delete, name="delete-route"),
    path("settings/environments/", environments.environment_list, name="environments"),
    path("settings/environments/new/", environments.edit, name="new-environment"),
    path("settings/environments/<key:id>/", environments.edit, name="edit-environment"),
    path("settings/environments/<key:id>/delete/", environments.delete, name="delete-environment"),
    path("connect/", connect.guide, name="connect"),
    path("connect/dbt/", upload.upload, name="connect-dbt"),
    path("connect/problems/", connect.problems, name="connect-problems"),
    path("connect/assistants/", connect.assistants, name="connect-assistants"),
    path("connect/twins/", merges.twins, name="connect-twins"),
    path("connect/warehouses/", warehouses.connection_list, name="connections"),
    path("connect/warehouses/<key:id>/", warehouses.connection, name="connection"),
    path("connect/aliases/", merges.confirm_alias, name="confirm-alias"),
    path("connect/aliases/<key:id>/undo/", merges.undo_alias, name="undo-alias"),
    path("connect/links/<key:id>/undo/", merges.separate, name="undo-link"),
    path("connect/separations/<key:id>/undo/", merges.merge_again, name="merge-again"),
    path("login/", sign_in.Login.as_view(), name="login"),
    path("login/forgotten/", sign_in.forgotten, name="forgotten"),
    path("login/sso/", sso.begin, name="sso"),
    path("login/sso/callback/", sso.callback, name="sso-callback"),
    path("login/<slug:secret>/", sign_in.follow, name="sign-in-link"),
    path("settings/profile/", profile.profile, name="profile"),
    path("settings/password/", profile.password, name="password"),
    path("settings/users/", users.users, name="users"),
    path("settings/users/<key:user_id>/", users.change, name="change-user"),
    path("settings/users/<key:user_id>/reset/", users.reset, name="reset-user"),
    path("settings/users/invitations/<key:link_id>/withdraw/", users.withdraw, name="withdraw-invitation"),
    path("settings/tokens/", tokens.listing, name="tokens"),
    path("settings/tokens/<key:token_id>/revoke/", tokens.revoke, name="revoke-token"),
    path("unsent/", unsent.offer, name="unsent"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("settings/", RedirectView.as_view(pattern_name="profile"), name="settings"),
]
