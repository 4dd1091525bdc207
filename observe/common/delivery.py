"""Hands an email to the mail server, and says why an email or an HTTP post was not delivered."""

import contextlib
import smtplib
import ssl
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.core.mail import EmailMessage, get_connection
from django.core.validators import validate_email

NO_SERVER = "No mail server is set (EMAIL_URL)."


class DeliveryError(Exception):
    """An attempt to send failed. Every user can read the reason, so it must hold no URL or password."""

    def __init__(self, reason: str, *, final: bool = False, retry_after: timedelta = timedelta()) -> None:
        super().__init__(reason)
        self.final = final  # Another attempt would fail in the same way.
        self.retry_after = retry_after  # The receiver asked to be sent nothing for this long.


def deliver(mail: EmailMessage) -> None:
    connection = get_connection()
    try:
        connection.open()
        connection.send_messages([mail])
    except smtplib.SMTPRecipientsRefused as error:
        raise _refusal("the recipient", *next(iter(error.recipients.values()))) from error
    except smtplib.SMTPDataError as error:
        raise _refusal("the message", error.smtp_code, error.smtp_error) from error
    except smtplib.SMTPResponseException as error:
        # This is not final, because the operator can correct a wrong password or sender.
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


def is_email(text: str) -> bool:
    try:
        validate_email(text)
    except ValidationError:
        return False
    return True
