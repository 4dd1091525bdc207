{{ config(materialized='ephemeral') }}
select id as loan_id, member_id, kind, days, copies from {{ source('desk', 'loans') }}
