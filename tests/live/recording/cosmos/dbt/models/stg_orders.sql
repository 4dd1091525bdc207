select id, code, amount, quantity from {{ source('raw', 'orders') }}
