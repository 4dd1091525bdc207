select id as order_id, customer_id, product_id, quantity, ordered_on
from {{ source('raw', 'orders') }}
