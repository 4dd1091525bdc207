{{ config(materialized='view', tags=['people']) }}
select id as member_id, name, branch from {{ source('desk', 'members') }}
