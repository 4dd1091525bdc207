"""The shop's DAGs. `ago` is a number of days, and selects the SQL and the durations of that day."""

from observe.demo.plan import Build, Dag
from observe.demo.shop import faults


def dags(ago: int) -> list[Dag]:
    return [
        Dag("ingest", "data-platform", "Copies the storefront and partners' files into the warehouse.", 0, _ingest()),
        Dag("sales", "analytics", "Cleans orders and customers, and builds the sales marts.", 30, _sales(ago)),
        Dag("logistics", "logistics", "Delivery times and stock cover.", 60, _logistics(ago)),
        Dag("finance", "finance-data", "The daily close.", 90, _finance()),
        Dag("growth", "growth", "Scores customers for the retention campaign.", 120, _growth(ago)),
        Dag("buying", "buying", "Keeps the history of units sold, for the buyers' forecasts.", 45, _buying(ago)),
    ]


def _ingest() -> list[Build]:
    def load(table: str, source: str, description: str, minutes: float, *tags: str) -> Build:
        sql = f"SELECT * FROM source.{source}"
        return Build(f"load_{table}", f"raw.{table}", description, sql, minutes, ("raw", *tags), retries=2)

    return [
        load("orders", "orders", "The day's orders, as the storefront exports them.", 9),
        load("customers", "customers", "Every customer account.", 6, "pii"),
        load("products", "products", "The product catalogue.", 2),
        load("payments", "settlements", "Settlements from the payment provider.", 5, "finance"),
        load("shipments", "parcels", "Delivered parcels, from the carriers' feeds.", 4),
        load("stock", "stock_counts", "The depots' daily stock count.", 3),
    ]


def _sales(ago: int) -> list[Build]:
    customers = """
        SELECT c.customer_id, LOWER(c.email) AS email, UPPER(c.country) AS country, c.segment
        FROM raw.customers AS c"""
    if ago in faults.JOIN_FANS_OUT:
        customers += "\n        LEFT JOIN raw.orders AS o ON o.customer_id = c.customer_id"
    return [
        Build(
            "stage_orders",
            "staging.orders",
            "Orders, with test purchases removed.",
            """
            SELECT o.order_id, o.customer_id, o.product_id, o.quantity,
                   ROUND(o.amount, 2) AS amount, o.channel, o.order_date
            FROM raw.orders AS o
            WHERE o.channel <> 'test'""",
            4,
            ("staging",),
        ),
        Build("stage_customers", "staging.customers", "Customers, tidied.", customers, 3, ("staging", "pii")),
        Build(
            "build_orders",
            "marts.orders",
            "One row for each order, with its customer and product. Most reports start here.",
            """
            SELECT o.order_id, o.order_date, o.customer_id, c.country, c.segment,
                   o.product_id, p.category, o.channel, o.quantity, o.amount
            FROM staging.orders AS o
            JOIN staging.customers AS c ON c.customer_id = o.customer_id
            JOIN raw.products AS p ON p.product_id = o.product_id""",
            11,
            ("mart", "tier-1"),
        ),
        Build(
            "build_customer_spend",
            "marts.customer_spend",
            "What each customer bought in the day.",
            """
            SELECT o.customer_id, o.country, COUNT(o.order_id) AS orders, SUM(o.amount) AS spend
            FROM marts.orders AS o
            GROUP BY o.customer_id, o.country""",
            6,
            ("mart",),
        ),
        Build(
            "build_daily_revenue",
            "marts.daily_revenue",
            "Revenue by country, behind the trading dashboard.",
            """
            SELECT o.order_date, o.country, COUNT(o.order_id) AS orders, SUM(o.amount) AS revenue
            FROM marts.orders AS o
            GROUP BY o.order_date, o.country""",
            4,
            ("mart", "tier-1"),
        ),
        Build(
            "build_product_sales",
            "marts.product_sales",
            "Units sold of each product.",
            """
            SELECT o.product_id, o.category, SUM(o.quantity) AS units_sold
            FROM marts.orders AS o
            GROUP BY o.product_id, o.category""",
            5,
            ("mart",),
        ),
    ]


def _logistics(ago: int) -> list[Build]:
    transit = "s.transit_hours" if ago in faults.HOURS_FOR_DAYS else "s.transit_hours / 24.0"
    return [
        Build(
            "stage_shipments",
            "staging.shipments",
            "Parcels, with their time in transit.",
            f"""
            SELECT s.parcel_id, s.order_id, s.carrier,
                   ROUND({transit}, 1) AS transit_days
            FROM raw.shipments AS s""",
            3,
            ("staging",),
        ),
        Build(
            "build_delivery_times",
            "marts.delivery_times",
            "How long each carrier takes. The checkout quotes these figures.",
            """
            SELECT s.carrier, COUNT(s.parcel_id) AS parcels, ROUND(AVG(s.transit_days), 1) AS average_days
            FROM staging.shipments AS s
            GROUP BY s.carrier""",
            4,
            ("mart", "customer-facing"),
        ),
        Build(
            "build_stock_cover",
            "marts.stock_cover",
            "Days until each product sells out, for the buyers.",
            """
            SELECT k.product_id, k.counted_on, SUM(k.units) AS units,
                   SUM(k.units) / MAX(p.units_sold) AS days_of_cover
            FROM raw.stock AS k
            LEFT JOIN marts.product_sales AS p ON p.product_id = k.product_id
            GROUP BY k.product_id, k.counted_on""",
            6,
            ("mart",),
        ),
    ]


def _finance() -> list[Build]:
    return [
        Build(
            "stage_payments",
            "staging.payments",
            "Payments, in euros.",
            """
            SELECT p.payment_id, p.order_id, p.amount_cents / 100.0 AS paid, p.method
            FROM raw.payments AS p""",
            3,
            ("staging", "finance"),
        ),
        Build(
            "build_payment_reconciliation",
            "reports.payment_reconciliation",
            "Each order beside what was paid for it.",
            """
            SELECT o.order_id, p.method, o.amount AS billed, p.paid,
                   ROUND(p.paid - COALESCE(o.amount, 0), 2) AS difference
            FROM marts.orders AS o
            JOIN staging.payments AS p ON p.order_id = o.order_id""",
            8,
            ("report", "finance", "tier-1"),
        ),
        Build(
            "build_finance_summary",
            "reports.finance_summary",
            "The day's figures, as the finance team receives them.",
            """
            SELECT r.order_date, SUM(r.orders) AS orders, SUM(r.revenue) AS revenue,
                   ROUND(SUM(r.revenue) / SUM(r.orders), 2) AS average_order
            FROM marts.daily_revenue AS r
            GROUP BY r.order_date""",
            5,
            ("report", "finance", "tier-1"),
        ),
    ]


def _buying(ago: int) -> list[Build]:
    units = "o.quantity * 100" if ago in faults.UNITS_IN_HUNDREDTHS else "o.quantity"
    return [
        Build(
            "stage_units_sold",
            "staging.units_sold",
            "The units of each product that were sold in the day.",
            f"""
            SELECT o.order_date, o.product_id,
                   SUM({units}) AS units
            FROM raw.orders AS o
            GROUP BY o.order_date, o.product_id""",
            3,
            ("staging",),
        ),
        Build(
            "extend_sales_history",
            "marts.sales_history",
            "Units sold by day and product. Each run adds one day.",
            """
            SELECT u.order_date, u.product_id, u.units
            FROM staging.units_sold AS u
            WHERE u.order_date = '{day}'""",
            4,
            ("mart",),
            incremental_by="order_date",
        ),
        Build(
            "build_demand_forecast",
            "reports.demand_forecast",
            "How many units of each product a day is expected to sell.",
            """
            SELECT h.product_id, ROUND(AVG(h.units), 1) AS daily_units
            FROM marts.sales_history AS h
            GROUP BY h.product_id""",
            5,
            ("report",),
        ),
    ]


def _growth(ago: int) -> list[Build]:
    return [
        Build(
            "build_customer_features",
            "ml.customer_features",
            "Inputs of the churn model.",
            """
            SELECT c.customer_id, c.segment, COALESCE(s.orders, 0) AS orders, COALESCE(s.spend, 0) AS spend
            FROM staging.customers AS c
            LEFT JOIN marts.customer_spend AS s ON s.customer_id = c.customer_id""",
            30 * faults.SLOW_FEATURES.get(ago, 1),
            ("ml",),
        ),
        Build(
            "score_churn",
            "ml.churn_scores",
            "How likely each customer is to leave. The retention campaign reads this.",
            """
            SELECT f.customer_id, ROUND(1 / (1.2 + f.orders + f.spend / 100.0), 3) AS churn_risk
            FROM ml.customer_features AS f""",
            54,
            ("ml", "customer-facing"),
        ),
    ]
