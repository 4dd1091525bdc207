"""One day's data in the systems that feed the warehouse."""

from datetime import date, datetime, time, timedelta
from random import Random

from observe.demo.shop import faults

Row = dict[str, str | int | float | None]

COUNTRIES = ["de", "de", "gb", "gb", "fr", "nl", "es", "se"]
CATEGORIES = ["kitchen", "garden", "lighting", "textiles", "storage"]
VISITS = "visit_id bigint, began_at timestamp, device text, country text, pages bigint, seconds bigint, campaign text"
PRICES = {product: 8.5 + (product * 37) % 90 for product in range(1, 81)}


def generate(day: date, ago: int) -> dict[str, list[Row]]:
    random = Random(ago)
    customers = _customers(random, 1400 - 6 * ago, ago)
    orders = _orders(random, day, len(customers), ago)
    tables = {
        "source.customers": customers,
        "source.products": _products(),
        "source.settlements": [_settlement(random, order, ago) for order in orders],
        "source.parcels": [_parcel(random, order, ago) for order in orders if random.random() < 0.9],
        "source.stock_counts": _stock(random, day),
    }
    if ago in faults.CARRIER_FEEDS_MISSING:
        tables["source.parcels"] = [parcel for parcel in tables["source.parcels"] if parcel["carrier"] == "post"]
    if ago in faults.NULL_AMOUNTS:
        orders = [order | {"amount": None} if order["channel"] == "app" else order for order in orders]
    return tables | {"source.orders": orders[:62] if ago in faults.PARTIAL_EXPORT else orders}


def _customers(random: Random, count: int, ago: int) -> list[Row]:
    guests = 0.02 if ago in faults.GUEST_CHECKOUT else 0
    return [
        {
            "customer_id": number,
            "email": None if random.random() < guests else f"customer{number}@example.com",
            "country": COUNTRIES[number % len(COUNTRIES)],
            "segment": "trade" if number % 9 == 0 else "retail",
        }
        for number in range(1, count + 1)
    ]


def _products() -> list[Row]:
    return [
        {"product_id": number, "sku": f"SKU-{number:04}", "category": CATEGORIES[number % 5], "list_price": price}
        for number, price in PRICES.items()
    ]


def _orders(random: Random, day: date, customers: int, ago: int) -> list[Row]:
    orders: list[Row] = []
    for number in range(random.randint(490, 530) + (30 if day.weekday() >= 5 else 0)):
        product, quantity = random.choice(list(PRICES)), random.choice([1, 1, 1, 2, 2, 3])
        orders.append(
            {
                "order_id": (100 - ago) * 1000 + number,
                "customer_id": random.randint(1, customers),
                "product_id": product,
                "quantity": quantity,
                "amount": PRICES[product] * quantity,
                "channel": random.choices(["web", "app", "marketplace"], [74, 14, 12])[0],
                "order_date": day.isoformat(),
            }
        )
    return orders


def _settlement(random: Random, order: Row, ago: int) -> Row:
    return {
        "payment_id": f"pay_{order['order_id']}",
        "order_id": order["order_id"],
        "gross_cents" if ago in faults.COLUMN_RENAMED else "amount_cents": round(float(order["amount"] or 0) * 100),
        "method": random.choice(["card", "card", "wallet", "invoice"]),
    }


def _parcel(random: Random, order: Row, ago: int) -> Row:
    unknown = ago in faults.UNKNOWN_CARRIER and random.random() < 0.02
    return {
        "parcel_id": f"P{order['order_id']}",
        "order_id": order["order_id"],
        "carrier": "n/a" if unknown else random.choice(["post", "express", "freight"]),
        "transit_hours": random.randint(20, 90),
    }


def visits(day: date, ago: int) -> list[tuple[int, str, str, str, int, int, str | None]]:
    """Gives one day's rows, with the columns of `VISITS`. No job reads that table, and no check."""
    random, rows = Random(ago), []
    for number in range(count := random.randint(280, 320)):
        device = random.choices(["desktop", "ios", "android"], [45, 30, 25])[0]
        unit = 1000 if device == "android" and ago in faults.VISITS_IN_MILLISECONDS else 1
        began = datetime.combine(day, time()) + timedelta(seconds=86_399 * (number + 1) // count)
        pages, campaign = random.randint(1, 9), random.choices([None, "newsletter", "search"], [6, 1, 3])[0]
        seconds, country = pages * random.randint(8, 60) * unit, random.choice(COUNTRIES)
        rows.append(((100 - ago) * 1000 + number, str(began), device, country, pages, seconds, campaign))
    return rows


def _stock(random: Random, day: date) -> list[Row]:
    return [
        {"product_id": product, "depot": depot, "units": random.randint(20, 400), "counted_on": day.isoformat()}
        for product in PRICES
        for depot in ("north", "south")
    ]
