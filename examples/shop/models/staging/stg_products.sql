select id as product_id, name as product, price as unit_price
from {{ source('raw', 'products') }}
