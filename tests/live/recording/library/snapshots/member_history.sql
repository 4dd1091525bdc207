{% snapshot member_history %}
{{ config(target_schema=target.schema, unique_key='member_id', strategy='check', check_cols=['branch']) }}
select * from {{ ref('stg_members') }}
{% endsnapshot %}
