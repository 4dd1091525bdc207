from tests.support.world import world  # noqa: F401
from tests.warehouses.conftest import any_shop, make_shop, mariadb, shop, typed_shop  # noqa: F401
from tests.warehouses.support import only_loopback  # noqa: F401
