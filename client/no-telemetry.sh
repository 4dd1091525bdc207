# Sourced by the test runners. Soda 3 ignores the environment, so they also give it a home folder that says no.
export DO_NOT_TRACK=1 SCARF_ANALYTICS=false GX_ANALYTICS_ENABLED=false GE_USAGE_STATS=false
export DBT_SEND_ANONYMOUS_USAGE_STATS=false SODA_CORE_TELEMETRY_ENABLED=false
export AIRFLOW__USAGE_DATA_COLLECTION__ENABLED=False AIRFLOW__COSMOS__ENABLE_TELEMETRY=False DAGSTER_DISABLE_TELEMETRY=1

HOME=$(mktemp -d)
export HOME
trap "rm -rf '$HOME'" EXIT
mkdir "$HOME/.soda"
echo "send_anonymous_usage_stats: false" > "$HOME/.soda/config.yml"
