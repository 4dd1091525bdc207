"""The forms that secrets take in scripts, logs, settings and SQL, and the things that only look like them."""

import json
import random

import pytest
import sqlglot

from lineage.ingest.acceptance import accept
from lineage.secrets.redaction import redact, redact_body
from tests.support.events import DATA, event, recording

# Each § stands for a secret, and must become the mask with nothing else changed.
TEXTS = [
    "export GITHUB_TOKEN=§\necho done",
    "AWS_SESSION_TOKEN=§ DB_PASS=§ python load.py",
    "export DB_PASSWORD_PROD='§'; run",
    'env SECRET_KEY_BASE="§" rails db:migrate',
    "snowsql --password § --query x",
    "snowsql --password \\\n  '§' --query x",
    "tool --token=§ --api-key § --client-secret '§' -v",
    "java -Ddb.password=§ -jar x.jar",
    "spark-submit --conf spark.hadoop.fs.s3a.secret.key=§ job.py",
    "spark-submit --conf fs.azure.account.key.status.dfs.core.windows.net=§ job.py",
    "db:\n  password: §\n  host: db",
    "db:\n  private_key: |\n    §\n  host: db",
    "- name: DB_PASSWORD\n  value: §\n- name: HOST\n  value: db",
    "login failed, password: §",
    "spark.master yarn\nspark.hadoop.fs.s3a.secret.key  §",
    "fs.azure.sas.files.shop.blob.core.windows.net=§ PASSWORD_FOR_USER=§ db_pass=§ SharedAccessSignature=§",
    "Map(password->§)",
    "{user: etl, password: §, host: db}",
    "[default]\naws_secret_access_key = §\nregion = eu",
    "curl -H 'X-Api-Key: §' https://example.org/",
    'curl -H "PRIVATE-TOKEN:§" https://example.org/',
    'curl -H "Authorization: Basic §" https://example.org/',
    "curl -H 'Authorization: token §' x",
    "Ocp-Apim-Subscription-Key: §",
    "API key: §",
    "Map(url -> jdbc:postgresql://db/shop, password -> §, user -> etl)",
    "Map(user -> etl, sfPassword -> §)",
    "(spark.hadoop.fs.s3a.secret.key,§)\n(spark.master,yarn)",
    "ArrayBuffer((user,etl), (password,§))",
    "Endpoint=sb://hub.example.org;SharedAccessKeyName=read;SharedAccessKey=§)",
    "DefaultEndpointsProtocol=https;AccountName=shop;AccountKey=§;EndpointSuffix=core.windows.net",
    "Server=db;User Id=etl;Pwd=§;Initial Catalog=shop",
    "https://host/file?sv=1&sig=§&sp=r",
    "jdbc:oracle:thin:etl/§@db:1521:orcl",
    "jdbc:oracle:thin:etl/§@//db:1521/orcl",
    "sqlplus -s etl/§@orcl @scripts/load.sql",
    "sqlplus etl/§ @scripts/load.sql",
    "expdp userid=etl/§@orcl directory=dumps/daily",
    "cannot connect as etl/§@db.example.org:1521/orcl",
    "etl:§@tcp(db:3306)/shop",
    "curl -u etl:§ https://example.org/",
    "curl -sS https://example.org/?a=1&b=2 \\\n  --user 'etl:§' -o out",
    "curl --user=etl:§ x; curl -uetl:§ y",
    "mysql -h db -u etl -p§ shop",
    "mysqldump -p'§' shop | gzip",
    "sshpass -p § ssh -p 2222 host",
    "docker login -u etl -p § registry.example.org",
    "sqlcmd -S db -U etl -P § -Q 'select 1'",
    "redis-cli -a § ping",
    "Command '['mysql', '-u', 'etl', '-p§', 'shop']' returned 1",
    "Command '['tool', '--password', '§', '--all']' returned 1",
    "Command '['curl', '-u', 'etl:§']' returned 1",
    "psql -c \"ALTER USER etl WITH ENCRYPTED PASSWORD '§'\"",
    'spark.read.option("password", "§").load()',
    "os.environ['API_TOKEN'] = '§'",
    'password: str = "§"',
    "requests.get(url, auth=('etl', '§'))",
    'sent {\\"password\\": \\"§\\", \\"user\\": \\"etl\\"}',
    '[{"name": "DB_PASSWORD", "value": "§"}]',
    "<password>§</password>",
    "<name>fs.s3a.secret.key</name>\n  <value>§</value>",
    "-----BEGIN RSA PRIVATE KEY-----§-----END RSA PRIVATE KEY-----",
    'org.apache.kafka.common.security.plain.PlainLoginModule required username="etl" password="§";',
]
STATEMENTS = [
    "CREATE USER etl WITH PASSWORD '§'",
    "CREATE USER etl PASSWORD = '§' DEFAULT_ROLE = loader",
    "create user etl identified by §",
    'ALTER USER etl IDENTIFIED BY "§"',
    "CREATE USER etl IDENTIFIED WITH caching_sha2_password BY '§'",
    "CREATE LOGIN etl WITH PASSWORD = N'§'",
    "COPY t FROM 's3://b' ACCESS_KEY_ID 'id' SECRET_ACCESS_KEY '§' SESSION_TOKEN\n'§'",
    "COPY INTO t FROM 'azure://b' CREDENTIALS = (AZURE_SAS_TOKEN = '§')",
    "CREATE TABLE t (a INT) WITH ('connector' = 'jdbc', 'password' = '§')",
    "CREATE TABLE t USING jdbc OPTIONS (user 'etl', password \"§\") AS SELECT 1",
    "SET fs.s3a.secret.key=§; SELECT a FROM t",
    "SELECT * FROM dblink('host=db password=§ user=etl', 'SELECT 1') AS t(a int)",
    "SELECT * FROM dblink('host=db password=''§''', 'SELECT 1') AS t(a int)",
    "COPY (SELECT a FROM t) TO 's3://b' CREDENTIALS '§'",
    "SET PASSWORD FOR 'etl'@'%' = '§'",
    "UPDATE users SET password = '§' WHERE id = 1",
    "SELECT a FROM t -- run with --password §",
]
STRUCTURES = [
    {"fs.azure.account.key.shop.dfs.example.org": "§"},
    {"fs.azure.account.oauth2.client.secret.shop.dfs.example.org": "§"},
    {"AIRFLOW__CORE__FERNET_KEY": "§", "X-Api-Key": "§", "password2": "§"},
    {"basic.auth.user.info": "§"},
    ["tool", "--password", "§", "--retries", 3, "--token=§"],
    ["/usr/bin/curl", "-H", "Accept: a, b", "-u", "etl:§", "https://example.org/"],
    ["mysql", "-e", "select 'a'; select 2", "-p§"],
    ["sshpass", "-p", "§", "ssh", "-p", "2222"],
    [{"name": "DB_PASSWORD", "value": "§", "type": "PLAINTEXT"}, {"Key": "api_token", "Value": "§"}],
    [["spark.hadoop.fs.s3a.secret.key", "§"], ["spark.master", "yarn"]],
]


def stored(value):
    return json.loads(accept(event("job", custom={"value": value})).text)["run"]["facets"]["custom"]["value"]


def stored_sql(sql):
    return json.loads(accept(event("job", sql=sql)).text)["job"]["facets"]["sql"]["query"]


def filled(form, secret):
    return json.loads(json.dumps(form, ensure_ascii=False).replace("§", secret))


@pytest.mark.parametrize("secret", ["Hunter22x", "letmein"])
@pytest.mark.parametrize("form", TEXTS + STRUCTURES)
def test_a_secret_is_masked_and_nothing_else_changes(form, secret):
    masked = filled(form, "[redacted]")
    assert stored(filled(form, secret)) == masked
    assert stored(masked) == masked


@pytest.mark.parametrize("secret", ["Hunter22x", "letmein"])
@pytest.mark.parametrize("form", STATEMENTS)
def test_a_secret_in_sql_is_masked_and_nothing_else_changes(form, secret):
    masked = filled(form, "[redacted]")
    assert stored_sql(filled(form, secret)) == masked
    assert stored_sql(masked) == masked


@pytest.mark.parametrize("form", TEXTS + STATEMENTS + STRUCTURES)
def test_a_body_that_is_broken_json_loses_its_secrets_too(form):
    assert "Hunter22x" not in redact_body(json.dumps({"facet": filled(form, "Hunter22x")}).rstrip('"]}'))


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("export PASSWORD=§ && run", "a,b&c)d;e"),
        ("password: §\nuser: etl", "correct horse battery"),
        ("Driver=x;PWD=§;UID=etl", "{a;b=c}"),
        ("Server=db;Password=§;UID=etl", "two words"),
        ("s3a://KEYID:§@bucket/path", "abc/def+ghi"),
        ("smtp://etl@example.org:§@mail:587", "Hunter22x"),
        ("curl -H 'Cookie: §' x", "session=Ab12; theme=dark"),
        ("https://§@github.com/a/b", "ghp_" + "a1" * 18),
        ("got § back", "eyJhbGciOiJub25lIn0.eyJzdWIiOiJldGwifQ.c2ln"),
        ("https://hooks.slack.com/services/§", "T0/B0/abc"),
        ("-----BEGIN PRIVATE KEY-----§-----END PRIVATE KEY-----", "\\nProc-Type: 4,ENCRYPTED\\nAb+/\\ncd==\\n"),
        ("as etl/§@orcl", "Hunter22x"),
        ("export STRIPE_KEY=§ S3_KEY=in/Day01.csv", "Hunter22x"),
        ("aws configure set aws_secret_access_key §", "Ab12/cd+Ef"),
        ({"headers": {"Authorization": ["§"]}, "password": {"value": "§"}}, "Hunter22x"),
    ],
)
def test_a_secret_of_an_awkward_shape_is_masked_whole(form, secret):
    assert stored(filled(form, secret)) == filled(form, "[redacted]")


@pytest.mark.parametrize(
    "value",
    [
        {"tasksState": {"refresh_token": "failed", "rotate_password": "up_for_retry", "get_secret": "success"}},
        {"columnMetrics": {"api_key": {"nullCount": 3}}, "types": {"password": "varchar(64)", "token": "string"}},
        {"fields": {"access_token": {"inputFields": [{"namespace": "n", "name": "db.secret", "field": "token"}]}}},
        {"columns": ["password", "email"], "edges": [["refresh_token", "load_s3"]], "refresh_token": ["load_s3"]},
        {"name": "password: no nulls", "column": "password", "assertion": "not_null"},
        [{"name": "token_count", "value": "123456"}, {"name": "not_null_users_password", "value": "1500"}],
        {"identifier": "token=USDC", "dimensions": {"token": "0xA0b86991"}, "token": "ETH"},
        {"max_tokens": "4096", "token_type": "bearer", "secret_name": "prod/db", "tokenizer": "bert-base-v2"},
        {"unique_key": "order_id", "partition_key": "Day2026", "PWD": "/opt/airflow", "author": "Ann2000x"},
        ["dbt", "run", "--select", "refresh_token", "--token-file", "key", "--no-password", "shop"],
        "max_tokens=100 token_count=123456 input_tokens=123456 use_token=always",
        "export TOKEN=$VAULT_TOKEN PASSWORD=${DB_PASSWORD} SECRET=$(cat /run/x) API_KEY='{{ var.value.key }}'",
        "token = get_token()\nconnect(password=conn.password, api_key=os.environ['KEY'])",
        "a.token = b.token AND a.secret=b.id",
        "Failed to refresh token: connection refused",
        'FATAL: password authentication failed for user "etl"',
        "Unexpected token 'FROM' in line 3",
        "Key (token,user_id)=(1,2) already exists",
        "missing_count(password) = 0",
        "s3://lake/prices/token=USDC/day=2026-09-01",
        "arn:aws:secretsmanager:eu-west-1:1:secret:prod-Ab12Cd",
        "mysql -u etl -p shop; mkdir -p out; docker run -u 1000:1000 --name mysql -p3306:3306 x",
        "actions/checkout@v4 library/python@sha256:12ab hive/node1.example.org@EXAMPLE.ORG mailto:ann@example.org",
        "Rows are identified by order_id",
    ],
)
def test_what_only_looks_like_a_secret_stays(value):
    assert stored(value) == value


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT a.token FROM a JOIN b ON a.token = b.token AND a.secret=b.id AND token=other",
        "INSERT INTO t (token,value) SELECT password,email FROM u",
        "UPDATE t SET password=md5(raw), token=new_token, secret=NULL WHERE api_key=12345",
        'SELECT password "pw", token::text FROM t WHERE "token" = "userToken" AND secret = "t2"."x"',
        "SELECT credentials -> 'user', credentials ->> 'role', COALESCE(token, 'none') FROM t",
        "SELECT 1 FROM t WHERE token = 'USDC' AND token_type = 'refresh' AND password = '' AND account_key = '123456'",
        "SELECT 1 FROM t WHERE secret = 'N' AND password_status = 'locked'",
        "SELECT 1 FROM t WHERE kind IN ('password', 'Oauth2') AND url LIKE '%token=%' ESCAPE '\\'",
        "SELECT 'password: ' || name, 'token=', regexp_extract(url, 'token=([^&]+)') FROM t",
        "SELECT CASE kind WHEN 'secret' THEN 'hidden' END AS secret, 'x' FROM t",
        "CREATE TABLE secret (password text DEFAULT 'none', token varchar(20), CHECK (token=lower_token))",
        "MERGE INTO t USING s ON t.token=s.id WHEN MATCHED THEN UPDATE SET password=s.hash",
    ],
)
def test_sql_that_holds_no_secret_stays(sql):
    assert stored_sql(sql) == sql


def test_redacted_sql_still_parses():
    pieces = ["password=", "token: ", "''", " ", "x1Y2z3", '"', ";", "--password ", "curl -u a:", "*/", "--", "\n", "("]
    chance = random.Random(1)
    for _ in range(300):
        literal = "".join(chance.choices(pieces, k=6))
        sql = f"SELECT '{literal}' AS a, token FROM t /* password='a */ WHERE secret = '{literal}' AND b = 1"
        tree = sqlglot.parse_one(stored_sql(sql), "postgres")
        assert [column.name for column in tree.find_all(sqlglot.exp.Column)] == ["token", "secret", "b"], sql


def test_redacting_any_mixture_twice_changes_nothing_more():
    pieces = [piece for text in TEXTS + STATEMENTS for piece in text.replace("§", " Hunter22x ").split(" ")]
    pieces += list(" '\"\\\n=:,;()@/") * 20
    chance = random.Random(2)
    for _ in range(3000):
        words = chance.choices(pieces, k=8)
        once = redact({"text": "".join(words), "query": "SET " + " ".join(words), "list": words})
        assert redact(once) == once


@pytest.mark.slow
def test_the_recordings_lose_only_their_one_password():
    masked = 0
    for path in sorted(DATA.glob("*/*.jsonl.xz")):
        if path.parent.name.startswith(("airflow", "dbt")) and not path.name.startswith(("01", "02", "03")):
            for one in recording(f"{path.parent.name}/{path.name.removesuffix('.jsonl.xz')}"):
                if "artifacts" in one:
                    continue
                expected = json.dumps(one, sort_keys=True).replace("canary-run-conf-password", "[redacted]")
                assert json.loads(accept(one).text) == json.loads(expected, parse_constant=lambda _: None)
                masked += "[redacted]" in expected
    assert masked
