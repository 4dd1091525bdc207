{% macro euros(cents) %}({{ cents }}) / 100.0{% endmacro %}

{% test accepted_range(model, column_name, min_value, max_value) %}
select * from {{ model }} where {{ column_name }} < {{ min_value }} or {{ column_name }} > {{ max_value }}
{% endtest %}
