"""The shop's checks. As in most warehouses, the marts are watched closely and the tables behind them hardly at all."""

from observe.demo.plan import SqlCheck, Suite
from observe.demo.shop import faults


def suites(ago: int) -> dict[str, Suite]:
    least_revenue = 9000 if ago in faults.TIGHTER_THRESHOLD else 50
    weekly = {
        "marts.sales_history": Suite(
            "airflow", [SqlCheck("units.max", "accepted_range", "units", "MAX(units)", None, 100)]
        )
    }
    return (weekly if ago % 7 == 1 else {}) | {
        "raw.orders": Suite(
            "airflow", [unique("order_id.unique_check", "order_id"), not_null("customer_id.null_check", "customer_id")]
        ),
        "raw.customers": Suite(
            "airflow",
            [unique("customer_id.unique_check", "customer_id"), not_null("email.null_check", "email", "warn")],
        ),
        "raw.shipments": Suite(
            "soda",
            [
                row_count("any_parcels", 1),
                one_of("known_carrier", "carrier", ["post", "express", "freight"], "warn"),
            ],
        ),
        "marts.orders": Suite(
            "dbt",
            [
                unique("unique_orders_order_id", "order_id"),
                not_null("not_null_orders_order_id", "order_id"),
                not_null("not_null_orders_amount", "amount"),
                one_of("accepted_values_orders_channel", "channel", ["web", "app", "marketplace"]),
                SqlCheck(
                    "relationships_orders_product_id",
                    "relationships",
                    "product_id",
                    count("product_id NOT IN (SELECT product_id FROM raw.products)"),
                ),
                row_count("enough_orders", 400),
            ],
        ),
        "marts.customer_spend": Suite(
            "great_expectations",
            [
                of_each_row("to_be_unique", "customer_id", duplicates("customer_id")),
                of_each_row("to_not_be_null", "spend", count("spend IS NULL")),
                of_each_row(
                    "to_be_between", "orders", count("orders NOT BETWEEN 1 AND 50"), "max_value=50, min_value=1"
                ),
                of_a_measure("expect_table_row_count_to_be_between", None, "COUNT(*)", 300, 700),
            ],
        ),
        "marts.daily_revenue": Suite(
            "airflow",
            [
                not_null("country.null_check", "country"),
                SqlCheck("revenue.min", "accepted_range", "revenue", "MIN(revenue)", least_revenue, None),
                fresh("order_date_is_fresh", "order_date"),
            ],
        ),
        "marts.product_sales": Suite(
            "dbt",
            [
                unique("unique_product_sales_product_id", "product_id"),
                not_null("not_null_product_sales_units_sold", "units_sold"),
            ],
        ),
        "marts.delivery_times": Suite(
            "soda",
            [
                unique("one_row_for_each_carrier", "carrier"),
                SqlCheck("delivery_within_a_week", "accepted_range", "average_days", "MAX(average_days)", 0, 7),
            ],
        ),
        "marts.stock_cover": Suite(
            "soda", [fresh("stock_count_is_fresh", "counted_on"), not_null("units_are_known", "units")]
        ),
        "reports.payment_reconciliation": Suite(
            "airflow",
            [
                SqlCheck("orders_match_payments", "reconciliation", "difference", count("difference <> 0")),
                one_of("method_is_known", "method", ["card", "wallet", "invoice"]),
            ],
        ),
        "ml.churn_scores": Suite(
            "great_expectations",
            [
                of_each_row("to_not_be_null", "churn_risk", count("churn_risk IS NULL")),
                of_a_measure("expect_column_mean_to_be_between", "churn_risk", "ROUND(AVG(churn_risk), 2)", 0.3, 0.9),
            ],
        ),
    }


def count(condition: str) -> str:
    return f"SUM(CASE WHEN {condition} THEN 1 ELSE 0 END)"


def duplicates(column: str) -> str:
    return f"COUNT({column}) - COUNT(DISTINCT {column})"


def not_null(name: str, column: str, severity: str = "error") -> SqlCheck:
    return SqlCheck(name, "not_null", column, count(f"{column} IS NULL"), severity=severity)


def unique(name: str, column: str) -> SqlCheck:
    return SqlCheck(name, "unique", column, duplicates(column))


def one_of(name: str, column: str, values: list[str], severity: str = "error") -> SqlCheck:
    return SqlCheck(name, "accepted_values", column, count(f"{column} NOT IN {tuple(values)}"), severity=severity)


def row_count(name: str, least: int) -> SqlCheck:
    return SqlCheck(name, "row_count", None, "COUNT(*)", least, None)


def fresh(name: str, column: str) -> SqlCheck:
    return SqlCheck(name, "freshness", column, count(f"{column} < '{{day}}'"))


def of_each_row(verb: str, column: str, sql: str, arguments: str = "0 unexpected") -> SqlCheck:
    """As the client does, this names an expectation by its type, and gives its arguments as what is expected."""
    kind = f"expect_column_values_{verb}"
    return SqlCheck(kind, kind, column, sql, arguments=arguments, unit=" unexpected")


def of_a_measure(kind: str, column: str | None, sql: str, low: float, high: float) -> SqlCheck:
    return SqlCheck(kind, kind, column, sql, low, high, arguments=f"max_value={high}, min_value={low}")
