"""Email over SMTP, as plain text and HTML."""

from collections.abc import Iterable
from email.utils import format_datetime

from django.conf import settings
from django.core.mail import EmailMultiAlternatives
from django.template.loader import render_to_string

from observe.alerts.channels.base import Channel, RouteField
from observe.alerts.content import AlertContent
from observe.alerts.models import Destination, Message
from observe.common.delivery import NO_SERVER, deliver, is_email

# The text colour and the background colour of each tone.
COLOURS = {
    "bad": ("#b42318", "#fef3f2"),
    "warn": ("#93500b", "#fffaeb"),
    "ok": ("#067647", "#ecfdf3"),
    "idle": ("#475467", "#f2f4f7"),
}


def plain_text(content: AlertContent) -> str:
    lines = [content.title, "", content.summary, "", f"{content.action}: {content.url}"]
    code = set()  # These are the positions of the lines of code, which keep their backticks.
    if content.facts:
        lines += ["", *(f"{label}: {value}" for label, value in content.facts)]
    for section in content.sections:
        lines += ["", section.heading]
        for line in section.lines:
            lines.append(f"- {line.text}")
            lines += [f"  {more}" for more in (line.detail, line.url) if more]
            for text in line.code.splitlines():
                code.add(len(lines))
                lines.append(f"    {text}")
        if section.more:
            lines.append(f"- and {section.more:,} more")
    return "".join(f"{text if index in code else text.replace('`', '')}\n" for index, text in enumerate(lines))


def render(content: AlertContent) -> str:
    colour, background = COLOURS[content.tone]
    return render_to_string("alerts/email.html", {"content": content, "colour": colour, "background": background})


def send(message: Message, destination: Destination) -> None:
    headers = {
        "Message-ID": f"<{message.key}>",
        "Date": format_datetime(message.created_at),
        "Auto-Submitted": "auto-generated",
    }
    if message.thread != message.key:
        headers["In-Reply-To"] = headers["References"] = f"<{message.thread}>"
    mail = EmailMultiAlternatives(message.subject, message.text, to=[destination.address], headers=headers)
    mail.attach_alternative(message.body, "text/html")
    deliver(mail)


def parse_email(text: str) -> str:
    if not is_email(text):
        raise ValueError(f"'{text}' is not an email address.")
    return text.lower()


def mailboxes(addresses: Iterable[str]) -> set[Destination]:
    return {Destination.at(CHANNEL.name, address.lower()) for address in addresses}


CHANNEL = Channel(
    name="email",
    label="Email",
    address=RouteField("emails", "Email addresses", parse=parse_email, many=True),
    render=render,
    send=send,
    renders_html=True,
    why_unavailable=lambda: "" if settings.EMAIL_CONFIGURED else NO_SERVER,
)
# Stands in for the default recipients where there are none, so that the Alerts page still shows the alert.
NOBODY = Destination.at(CHANNEL.name, "")
