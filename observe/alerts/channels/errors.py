class Undelivered(Exception):
    """Its text is shown to every user, so it holds no URL or password."""

    def __init__(self, reason: str, *, final: bool = False) -> None:
        super().__init__(reason)
        self.final = final
