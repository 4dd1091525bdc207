from tests.support.world import world  # noqa: F401
from tests.web.conftest import read  # noqa: F401
