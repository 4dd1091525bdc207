from lineage.core.names import DatasetName

WAREHOUSE = "postgres://warehouse:5432"
STOREFRONT = "mysql://storefront-db:3306"
SOURCES = {
    "source.orders": DatasetName(STOREFRONT, "storefront.orders"),
    "source.customers": DatasetName(STOREFRONT, "storefront.customers"),
    "source.products": DatasetName(STOREFRONT, "storefront.products"),
    "source.settlements": DatasetName("s3://shop-landing", "payments/settlements"),
    "source.parcels": DatasetName("s3://shop-landing", "carriers/parcels"),
    "source.stock_counts": DatasetName("s3://shop-landing", "depots/stock_counts"),
}


def name_of(table: str) -> DatasetName:
    """Returns the OpenLineage name of a table in the shop's SQL."""
    return SOURCES.get(table) or DatasetName(WAREHOUSE, f"shop.{table}")
