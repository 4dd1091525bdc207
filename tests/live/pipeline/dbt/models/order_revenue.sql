select order_id, gross_amount * 0.8 as revenue from {{ ref('stg_orders') }}
