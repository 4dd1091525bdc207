select order_id, amount as gross_amount, ordered_on from {{ source('raw', 'orders') }}
