class DeliveryError(Exception):
    """An attempt to send failed. Every user can read the reason, so it must hold no URL or password."""

    def __init__(self, reason: str, *, final: bool = False) -> None:
        super().__init__(reason)
        self.final = final  # Another attempt would fail in the same way.
