"""Email over SMTP, as plain text and HTML."""

import contextlib
import smtplib
import ssl
from email.utils import format_datetime

from django.core.mail import EmailMultiAlternatives, get_connection
from django.template.loader import render_to_string

from observe.alerts.channels.errors import DeliveryError
from observe.alerts.content import AlertContent
from observe.alerts.models import Message, Route

# The text colour and the background colour of each tone.
COLOURS = {
    "bad": ("#b42318", "#fef3f2"),
    "warn": ("#93500b", "#fffaeb"),
    "ok": ("#067647", "#ecfdf3"),
    "idle": ("#475467", "#f2f4f7"),
}


def plain_text(content: AlertContent) -> str:
    lines = [content.title, "", content.summary, "", f"{content.action}: {content.url}"]
    code = set()  # Backticks only mark names, except on these lines.
    if content.facts:
        lines += ["", *(f"{label}: {value}" for label, value in content.facts)]
    for section in content.sections:
        lines += ["", section.heading]
        for line in section.lines:
            lines.append(f"- {line.text}")
            lines += [f"  {more}" for more in (line.detail, content.kind == Message.Kind.DIGEST and line.url) if more]
            for text in line.code.splitlines():
                code.add(len(lines))
                lines.append(f"    {text}")
        if section.more:
            lines.append(f"- and {section.more:,} more")
    return "".join(f"{text if index in code else text.replace('`', '')}\n" for index, text in enumerate(lines))


def render(content: AlertContent) -> str:
    colour, background = COLOURS[content.tone]
    return render_to_string("alerts/email.html", {"content": content, "colour": colour, "background": background})


def send(message: Message, route: Route | None) -> None:
    headers = {
        "Message-ID": f"<{message.key}>",
        "Date": format_datetime(message.created_at),
        "Auto-Submitted": "auto-generated",
    }
    if message.thread != message.key:
        headers["In-Reply-To"] = headers["References"] = f"<{message.thread}>"
    connection = get_connection()
    mail = EmailMultiAlternatives(message.subject, message.text, to=[message.address], headers=headers)
    mail.attach_alternative(message.body, "text/html")
    try:
        connection.open()
        connection.send_messages([mail])
    except smtplib.SMTPRecipientsRefused as error:
        raise _refusal("the recipient", *next(iter(error.recipients.values()))) from error
    except smtplib.SMTPDataError as error:
        raise _refusal("the message", error.smtp_code, error.smtp_error) from error
    except smtplib.SMTPResponseException as error:
        # A wrong password or sender can be put right, and then the message should still arrive.
        raise DeliveryError(str(_refusal("us", error.smtp_code, error.smtp_error))) from error
    except OSError as error:
        # This is how OpenSSL reports a plain greeting where it expected TLS.
        is_plain = isinstance(error, ssl.SSLError) and error.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")
        hint = ". If this port expects STARTTLS, EMAIL_URL must start with smtp+tls://" if is_plain else ""
        raise DeliveryError(f"Cannot send through the mail server: {error}{hint}") from error
    except ValueError as error:
        raise DeliveryError(str(error), final=True) from error
    finally:
        # An error while closing must not cause a retry, because the server may already have accepted the message.
        with contextlib.suppress(OSError):
            connection.close()


def _refusal(what: str, code: int, reply: bytes | str) -> DeliveryError:
    text = reply.decode(errors="replace") if isinstance(reply, bytes) else reply
    # 530 asks for authentication, which the operator can still set up.
    return DeliveryError(f"The mail server refused {what}: {code} {text}", final=code >= 500 and code != 530)
