"""What every ending that is no recovery must say."""

from observe.api.incidents import IncidentOut
from observe.common.wording import stamp
from observe.incidents.models import Incident


def assert_closed(world, ending, by, when, words):
    """Lets the alert go out, and then compares the one incident, its timeline and the last message."""
    world.tick()
    world.wait()
    incident = Incident.objects.get()
    shown = IncidentOut.from_orm(incident)
    assert (shown.state, shown.ending, shown.ended_by or "", shown.resolved_at) == ("resolved", ending, by, when)
    lines = list(incident.entries.values_list("kind", "author", "text"))
    assert any(words in f"{text} by {author}" for _, author, text in lines)
    assert {kind for kind, _, _ in lines} & {"closed", "resolved"} == {"closed"}
    assert world.labels()[-1] == "Closed"
    mail = world.mail()[-1]
    assert words in mail["subject"]
    for part in ("plain", "html"):
        body = mail.get_body([part]).get_content()
        assert words in body and stamp(when) in body
        assert "resolved" not in (mail["subject"] + body).lower()
