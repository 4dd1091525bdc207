"""Text that is copied from events into the tables that grow with every run.

A release that knows more forms of secret leaves the rewriting of those tables to the workers. Until they are done,
the text is redacted as it is read.
"""

import json
from typing import Any

from django.db import models

from lineage.secrets.hints import may_hold_secrets
from lineage.secrets.redaction import redact, redact_text
from lineage.store.models.log import LogCount

UNSCRUBBED = "unscrubbed"  # The count of this name exists until the workers are done.


class CopiedText(models.TextField):  # type: ignore[type-arg]
    # Only an upgrade leaves such work, and it restarts every process. So a process asks until it first finds none.
    is_scrubbed = False

    @staticmethod
    def may_be_unscrubbed() -> bool:
        CopiedText.is_scrubbed = CopiedText.is_scrubbed or not LogCount.objects.filter(name=UNSCRUBBED).exists()
        return not CopiedText.is_scrubbed

    def redacted(self, text: str) -> str:
        return redact_text(text, self.name)

    def get_db_converters(self, connection: Any) -> list[Any]:
        return [lambda text, *_: text and self.redacted(text)] if self.may_be_unscrubbed() else []

    def deconstruct(self) -> Any:
        """To a migration, it is a plain text column."""
        name, _, args, options = super().deconstruct()
        return name, "django.db.models.TextField", args, options


class CopiedJson(CopiedText):
    def redacted(self, text: str) -> str:
        if not may_hold_secrets(text.encode()):
            return text
        content = json.loads(text)
        return text if (redacted := redact(content, "query")) == content else json.dumps(redacted)
