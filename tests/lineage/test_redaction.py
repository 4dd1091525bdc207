import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lineage.ingest.acceptance import accept
from lineage.secrets.redaction import redact
from tests.support.events import event, recording

TOKEN = "observe_" + "a1" * 20


def stored(value):
    return json.loads(accept(event("job", custom={"value": value})).text)["run"]["facets"]["custom"]["value"]


@pytest.mark.parametrize(
    "value",
    [
        {"password": "hunter22"},
        {"conf": [{"DB_PASSWORD": "hunter22"}]},
        {"apiKey": "hunter22"},
        {"spark.hadoop.fs.s3a.secret.key": "hunter22"},
        {"aws_secret_access_key": "hunter22"},
        {"name": "SLACK_TOKEN", "value": "hunter22"},
        "postgres://user:hunter22@db:5432/shop",
        "postgres://user:p@hunter22@db:5432/shop",
        "redis://:hunter22@cache",
        "jdbc:sqlserver://db;user=a;password=hunter22;ssl=true",
        "https://host/file?X-Amz-Signature=hunter22&a=b",
        "host=db password=hunter22 dbname=shop",
        "export PGPASSWORD=hunter22",
        "CREATE USER a WITH PASSWORD 'it''s hunter22'",
        "create user a identified by 'hunter22'",
        "COPY t FROM 's3://b' CREDENTIALS 'aws_access_key_id=a;aws_secret_access_key=hunter22'",
        "CREATE STAGE s CREDENTIALS=(AWS_KEY_ID='a' AWS_SECRET_KEY='hunter22')",
        "failed with {'api_key': 'hunter22'}",
        'failed with {"client_secret": "hunter22"}',
        "Authorization: Bearer hunter22hunter22",
    ],
)
def test_a_secret_is_not_stored(value):
    text = json.dumps(stored(value))
    assert "hunter22" not in text
    assert "[redacted]" in text


def test_our_own_token_is_not_stored_wherever_it_stands():
    assert stored(f"401 for key {TOKEN}.") == "401 for key [redacted]."


@pytest.mark.parametrize(
    "value",
    [
        {"tags": [{"key": "password", "value": "pii"}]},
        {"pass_value": "100"},
        {"fields": [{"name": "password", "type": "text"}]},
        {"fields": {"password": {"inputFields": []}}},
        {"password": 5, "token_count": "12", "password_policy": "strict"},
        "SELECT password, token FROM users u JOIN keys k ON u.password=k.password WHERE api_key IS NULL",
        "SELECT 1 FROM t WHERE password = other_column",
        "abfss://container@account.dfs.core.windows.net/path",
        "https://host:8080/dags/a?user=me@example.com",
    ],
)
def test_what_is_no_secret_stays(value):
    assert stored(value) == value


def test_the_recorded_password_is_redacted():
    texts = b"".join(accept(one).text for one in recording("airflow-3.3/30_oddities"))
    assert b'"password":"[redacted]"' in texts
    assert b"canary-run-conf" in texts  # under a key that is not secret


def test_characters_that_postgresql_refuses_are_replaced():
    assert stored("a\x00b\ud800") == "a\ufffdb\ufffd"


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["password", "=", "'", '"', " ", "://", ":", "@", "x", "&", "token", ";", "Bearer ", "]"]))
)
def test_redacting_twice_changes_nothing_more(pieces):
    once = redact("".join(pieces))
    assert redact(once) == once
