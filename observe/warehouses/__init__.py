"""Optional read-only connections to warehouses, and the measurements that are taken through them."""
