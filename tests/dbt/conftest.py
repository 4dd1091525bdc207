from tests.support.world import world  # noqa: F401
