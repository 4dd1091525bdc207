{{ config(materialized='incremental', incremental_strategy='append') }}

select
    orders.order_id,
    orders.ordered_on,
    customers.country,
    products.product,
    orders.quantity * products.unit_price as amount
from {{ ref('stg_orders') }} as orders
join {{ ref('stg_products') }} as products on products.product_id = orders.product_id
join {{ ref('stg_customers') }} as customers on customers.customer_id = orders.customer_id
{% if is_incremental() %}
where orders.order_id > (select max(order_id) from {{ this }})
{% endif %}
