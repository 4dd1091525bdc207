"""A stand-in for a mail server. It listens at EMAIL_URL, prints each email, and passes nothing on."""

import contextlib
import email
import email.policy
import os
import signal
from urllib.parse import urlsplit

from aiosmtpd.controller import Controller


class Printer:
    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        text = mail.get_body(["plain"]).get_content()
        print(f"{'=' * 80}\nTo: {mail['to']}\nSubject: {mail['subject']}\n\n{text}", flush=True)
        return "250 OK"


address = urlsplit(os.environ["EMAIL_URL"])
Controller(Printer(), hostname=address.hostname, port=address.port).start()
print("Waiting for email.   (Ctrl-C stops it)", flush=True)
with contextlib.suppress(KeyboardInterrupt):
    signal.pause()
