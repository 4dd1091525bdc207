# The tutorial's settings. In each terminal, run `source examples/shop/env.sh` from the top of the repository.

# `make tutorial` installs observe in the first folder, and dbt and observe-client in the second.
export PATH="$PWD/.venv/bin:$PWD/.tools/dbt/bin:$PATH"
cd examples/shop || return

# The server keeps its data in this folder, and leaves any other installation alone.
unset DATABASE_URL REDIS_URL
export OBSERVE_DATA_DIR="$PWD/.observe"
export OBSERVE_BASE_URL=http://127.0.0.1:8000
export EMAIL_URL=smtp://127.0.0.1:1025    # inbox.py listens here
export OBSERVE_ALERT_DELAY=10             # seconds; the default is 60
export SHOP_URL="duckdb:///$PWD/shop.duckdb"

# dbt and observe-client.
export DBT_PROFILES_DIR="$PWD"
export OPENLINEAGE_URL=$OBSERVE_BASE_URL
