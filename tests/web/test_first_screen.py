"""What an incident's page says before any fold is opened, and what it leaves to the folds."""

import re

import pytest

from observe.incidents import actions
from observe.incidents.models import Failure, Incident
from observe.incidents.repair.plan import RepairPlan, RepairStep, repair_plan
from observe.operations.apply.sections import apply
from observe.web.incidents.repair import steps_for_a_person
from tests.support import chain
from tests.support.derived import open_incidents
from tests.support.events import at, event, recording, send
from tests.support.world import hour, table, write
from tests.web.incidents import part, wide_fault


@pytest.fixture
def page_of(sign_in):
    viewer = sign_in("viewer")

    def text(incident, query=""):
        viewer.force_login(viewer.user)  # The session does not outlast the weeks that some tests skip.
        return viewer.get(incident.get_absolute_url() + query).text

    return text


def plain(sentence):
    return sentence.replace("`", "")


def test_the_first_screen_has_the_origin_its_facts_and_the_command_and_every_fold_is_shut(page_of):
    send(*recording("airflow-3.3/01_healthy"))
    send(*recording("airflow-3.3/04_a_null_amounts"))
    incident = Incident.objects.get(state="open")
    origin, plan, page = incident.origin, repair_plan(incident), page_of(incident)

    assert f"{plain(origin.summary)} {origin.confidence.capitalize()} confidence" in part(page, "answer")
    assert all(plain(fact) in part(page, "why") for fact in origin.evidence[:3])
    assert re.search(f"{re.escape(plain(plan.steps[0].action))}.*{re.escape(plan.commands[0])}", part(page, "next"))
    assert all(command in part(page, "next") for command in plan.commands)
    assert "Nobody is on it yet" in part(page, "handling")
    assert not re.search(r"<details[^>]* open", page)
    assert not re.search("Correct it|Write a comment|Mark as mended", page)


def test_who_is_affected_counts_only_what_has_the_bad_data(page_of):
    send(*wide_fault(5), event("later", 0, inputs=["shop.marts.mart_000"], outputs=["waiting"]))
    reached, waiting = [table("shop.marts.mart_001")], [table("waiting")]
    settings = {
        "exposures": [
            {"name": "board", "type": "dashboard", "owners": "cfo", "datasets": reached},
            {"name": "mailer", "owners": "growth", "datasets": waiting},
        ],
        "products": [{"name": "Sales", "datasets": reached}, {"name": "Churn", "datasets": waiting}],
        "slas": [
            {"name": "sales-good", "product": "Sales", "quality": "99%"},
            {"name": "churn-good", "product": "Churn", "quality": "99%"},
        ],
    }
    assert apply(settings).errors == []

    page = page_of(Incident.objects.get())

    assert part(page, "reach") == (
        "Who is affected See all "
        "Tables 5 downstream: shop.marts.mart_000, shop.marts.mart_001 and 3 more. 1 table not reached yet. "
        "Exposures board (dashboard) Products Sales SLAs sales-good Owners cfo, team-0, team-1, team-2 and 2 more"
    )
    assert "Not reached mailer" in part(page, "affected")


def test_who_is_on_it_has_the_latest_comment(page_of, make_user):
    send(*wide_fault(1))
    incident = Incident.objects.get()
    actions.assign(incident, make_user("editor", "ada"), "ada")
    for text in ("Looking", "The vendor will resend it"):
        actions.comment(incident, text, "ada")

    page = page_of(incident)

    assert "Assigned to ada. ada wrote just now: “The vendor will resend it”" in part(page, "handling")
    assert "2 comments" in part(page, "timeline")


@pytest.mark.parametrize(
    ("confidence", "shares", "warning"),
    [
        ("low", (0.45, 0.4), "Another origin is nearly as likely (40% against 45%)"),
        ("low", (0.3, 0.1), "This origin is a guess"),
        ("medium", (0.8, 0.1), None),
    ],
)
def test_doubt_is_never_folded_away_until_a_person_states_the_origin(page_of, confidence, shares, warning):
    send(*chain.days(True, False))
    incident, failure = Incident.objects.get(), Failure.objects.get()
    first, second = failure.answer["candidates"][:2]
    first |= {"confidence": confidence, "share": shares[0], "evidence": ["One.", "Two.", "Three.", "But it is thin."]}
    failure.answer["candidates"] = [first, second | {"share": shares[1]}]
    failure.save()
    Incident.objects.update(answer=first)

    page = page_of(incident)

    assert "But it is thin." in part(page, "why")
    assert f"{confidence.capitalize()} confidence" in part(page, "answer")
    assert re.findall(r"Another origin .*?\)|This origin is a guess", part(page, "answer")) == [warning] * bool(warning)
    actions.state_origin(incident, failure.dataset, "code_change", "A bad deploy", "ada")
    page = page_of(incident)
    assert part(page, "answer").count("Stated by a person") == 1
    assert not re.search("Another origin|a guess|confidence", part(page, "answer"))
    assert "A bad deploy" in part(page, "why")


def test_a_step_needs_a_person_unless_its_command_does_all_of_it():
    def step(name, keeps_bad_rows=False, command="run", done_at=None):
        return RepairStep(None, None, None, keeps_bad_rows, name, command, done_at)

    steps = [
        step("the cause"),
        step("an ordinary run"),
        step("no command", command=None),
        step("rows to delete", True),
        step("rows that may stay", None),
        step("a full refresh", True, "dbt build --select orders --full-refresh"),
        step("done", True, done_at=at()),
    ]

    named = [one.action for one in steps_for_a_person(RepairPlan(steps))]
    assert named == ["the cause", "no command", "rows to delete", "rows that may stay"]


def test_a_failed_run_leads_with_its_error(page_of):
    send(
        event("load", 0, outputs=["raw"]), event("load", 60, "FAIL", outputs=["raw"], errorMessage={"message": "Full"})
    )

    page = page_of(Incident.objects.get())

    assert re.search("See the error.*Full", part(page, "why"))
    assert "Remove what made" in part(page, "next")
    assert "the run's error" in part(page, "evidence")


def test_an_outage_names_its_late_tables_and_missed_slas_and_has_no_path(world, page_of):
    world.jump(hour("12:00", 1))
    world.load(*(write(name, hour("01:00", day)) for name in "abc" for day in range(2)))
    for name in "ab":
        world.sla(f"sla-{name}", dataset=table(name), deadline="01:10")
    world.go(hour("04:00", 2))
    (incident,) = open_incidents()

    page = page_of(incident)

    assert "Tables 2: a, b SLAs sla-a (missed), sla-b (missed)" in part(page, "reach")
    assert (part(page, "affected").count("Late "), "Has read it" in page) == (2, False)
    assert "Find out whether the jobs in tests still run" in part(page, "next")
    assert re.search(r'id="path"[^>]* hidden', page)


def test_a_heavy_fold_is_drawn_only_when_it_is_asked_for_and_then_a_page_at_a_time(page_of):
    send(*wide_fault(60))
    incident = Incident.objects.get()

    shut = page_of(incident)

    assert "61 of 61 steps left Loading" in part(shut, "repair")
    assert "60 tables Loading" in part(shut, "affected")
    assert "60 downstream" in part(shut, "reach")
    assert "mart_010" not in shut
    for fold, key in (("repair", "steps"), ("affected", "impact")):
        first = page_of(incident, f"?open={fold}")
        assert re.findall(r'id="(\w+)"[^>]* open', first) == [fold]
        assert f'href="?open={fold}&amp;{key}=2#{fold}"' in first
        both = part(first, fold) + part(page_of(incident, f"?open={fold}&{key}=2"), fold)
        assert len(set(re.findall(r"mart_\d+", both))) == 60


def test_an_action_that_is_refused_returns_to_the_top_where_its_reason_is(sign_in):
    send(*wide_fault(1))
    here, editor = Incident.objects.get().get_absolute_url(), sign_in("editor")

    assert editor.post(f"{here}verify/").url == f"{here}#main"
    assert 'class="notice bad"' in editor.get(here).text
