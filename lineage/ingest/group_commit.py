"""Events that are posted at the same moment share one statement and one commit."""

import threading
from concurrent.futures import Future

from lineage.ingest import log
from lineage.ingest.acceptance import Accepted

_waiting: list[tuple[Accepted, Future[bool]]] = []
_writer = threading.Lock()


def append_one(event: Accepted) -> bool:
    """Stores the event durably, and returns whether it was new. The request that gets the lock stores all that wait."""
    stored: Future[bool] = Future()
    _waiting.append((event, stored))
    with _writer:
        if not stored.done():
            group = [_waiting.pop(0) for _ in range(len(_waiting))]
            try:
                new = {one.digest for one in log.receive([one for one, _ in group])}
            except Exception as error:
                for _, outcome in group:
                    outcome.set_exception(error)
            else:
                for one, outcome in group:
                    outcome.set_result(one.digest in new)
                    new.discard(one.digest)
    return stored.result()
