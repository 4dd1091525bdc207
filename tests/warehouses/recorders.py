"""Loopback servers that record what the real drivers of cloud warehouses send. DuckDB computes their answers."""

import gzip
import json
import ssl
import threading
from datetime import date, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import duckdb
import sqlglot
import trustme
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa


def private_key(password=None):
    key = rsa.generate_private_key(65537, 2048)
    lock = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    return key, key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock).decode()


class Recorder:
    """`requests` holds each path, with its headers and body. `answer` gives a status and the JSON of a reply."""

    def __init__(self, tls=None):
        self.requests = []
        recorder = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
                body = json.loads(body) if body.startswith(b"{") else body
                path = self.path.partition("?")[0]
                recorder.requests.append((path, self.headers, body))
                status, reply = recorder.answer(path, body)
                text = json.dumps(reply).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(text)))
                self.end_headers()
                self.wfile.write(text)

            def log_message(self, *arguments):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.port = self.server.server_port

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.server.shutdown()
        self.server.server_close()

    def bodies(self, ending):
        return [body for path, _, body in self.requests if path.endswith(ending)]


class Warehouse(Recorder):
    """Its tables are in the schema `shop.raw`. A test also fills the catalogue, which is in the schema `shop.meta`."""

    def __init__(self):
        super().__init__()
        self.database = duckdb.connect(config={"enable_external_access": False, "autoinstall_known_extensions": False})
        self.run(f"ATTACH ':memory:' AS shop; CREATE SCHEMA shop.raw; CREATE SCHEMA shop.meta; {self.CATALOGUE}")

    def run(self, sql):
        return self.database.cursor().execute(sql)

    def select(self, sql, dialect):
        """Returns the rows, and the Python type of each column."""
        tree = sqlglot.parse_one(sql, dialect)
        for table in tree.find_all(sqlglot.exp.Table):
            name = table.name.lower().rpartition(".")[2]
            if name in ("__tables__", "tables", "columns", "table_options"):
                table.replace(sqlglot.exp.to_table(f"shop.meta.{name}"))
        cursor = self.run(tree.sql("duckdb"))
        rows = cursor.fetchall()
        return rows, [
            next((type(row[at]) for row in rows if row[at] is not None), str) for at in range(len(cursor.description))
        ]


class BigQuery(Warehouse):
    """Set `refusals[words]` to a status, a reason and a message, and a query that holds those words gets that error."""

    TYPES = {int: "INTEGER", float: "FLOAT", bool: "BOOLEAN", str: "STRING", date: "DATE", datetime: "TIMESTAMP"}
    CATALOGUE = """
        CREATE TABLE shop.meta.__tables__ (
            project_id TEXT, dataset_id TEXT, table_id TEXT, type INT, row_count INT, last_modified_time BIGINT);
        CREATE MACRO farm_fingerprint(text) AS (hash(text) >> 1)::BIGINT;
        CREATE TABLE shop.meta.table_options (table_name TEXT, option_name TEXT, option_value TEXT);
        CREATE VIEW shop.meta.columns AS SELECT *, IF(column_name = 'day', 'YES', 'NO') AS is_partitioning_column
            FROM information_schema.columns
    """

    def __init__(self):
        super().__init__()
        self.refusals, self.knows_key = {}, True

    def create(self, name, select):
        self.run(f"CREATE TABLE shop.raw.{name} AS {select}")
        self.run(
            f"INSERT INTO shop.meta.__tables__ SELECT 'shop', 'raw', '{name}', 1, COUNT(*), 1 FROM shop.raw.{name}"
        )

    def answer(self, path, body):
        if path == "/token":
            refusal = {"error": "invalid_grant", "error_description": "Invalid JWT Signature."}
            return (200, {"access_token": "made-up", "expires_in": 3600}) if self.knows_key else (400, refusal)
        for words, (status, reason, message) in self.refusals.items():
            if words in body["query"]:
                return status, {"error": {"message": message, "errors": [{"reason": reason, "message": message}]}}
        rows, types = self.select(body["query"], "bigquery")
        fields = [{"name": f"f{at}", "type": self.TYPES[kind]} for at, kind in enumerate(types)]
        cells = [{"f": [{"v": self.cell(value)} for value in row]} for row in rows]
        return 200, {"jobComplete": True, "schema": {"fields": fields}, "rows": cells, "totalRows": str(len(rows))}

    def cell(self, value):
        return (
            str(int(value.timestamp() * 10**6))
            if isinstance(value, datetime)
            else None
            if value is None
            else str(value)
        )


class Snowflake(Warehouse):
    """A query that holds the word `missing` fails as one of an unknown table does."""

    TYPES = {int: "fixed", float: "real", bool: "boolean", str: "text", datetime: "timestamp_ltz"}
    CATALOGUE = """
        CREATE TABLE shop.meta.tables (
            table_catalog TEXT, table_schema TEXT, table_name TEXT, table_type TEXT, row_count INT, bytes INT,
            created TIMESTAMPTZ, last_altered TIMESTAMPTZ);
        CREATE VIEW shop.meta.columns AS SELECT * FROM information_schema.columns
    """

    def answer(self, path, body):
        data = {}
        if path.endswith("login-request"):
            data = {"token": "made-up", "masterToken": "made-up", "sessionId": 1, "parameters": [], "sessionInfo": {}}
        elif path.endswith("query-request"):
            sql = body["sqlText"]
            if "missing" in sql:
                message = "SQL compilation error:\nNo active warehouse selected in the current session."
                return 200, {"success": False, "code": "000606", "message": message, "data": {"sqlState": "57P03"}}
            sql = "SELECT '9.0.0'" if "current_version" in sql.lower() else sql
            rows, types = self.select(sql if sql.lower().startswith("select") else "SELECT 'done'", "snowflake")
            columns = [
                {"name": f"C{at}", "type": self.TYPES[kind], "nullable": True, "precision": 18, "length": 99}
                | {"byteLength": 99, "scale": 6 if kind is datetime else 0}
                for at, kind in enumerate(types)
            ]
            data = {"rowtype": columns, "rowset": [list(map(self.cell, row)) for row in rows], "total": len(rows)}
            data |= {"returned": len(rows), "queryResultFormat": "json", "queryId": "1", "statementTypeId": 4096}
        return 200, {"success": True, "data": data}

    def cell(self, value):
        if isinstance(value, datetime):
            return f"{value.timestamp():.6f}"
        return None if value is None else str(int(value) if isinstance(value, bool) else value)


class Databricks(Recorder):
    """A workspace that hands out tokens, and whose warehouse is always still starting."""

    def __init__(self, folder, monkeypatch):
        authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        authority.cert_pem.write_to_path(folder / "ca.pem")
        for variable in ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"):
            monkeypatch.setenv(variable, str(folder / "ca.pem"))
        super().__init__(tls)
        self.knows_client = True
        client = "oauth_client_id=reader&oauth_client_secret=Hunter22x"
        self.url = f"databricks://127.0.0.1:{self.port}?http_path=/sql/1.0/warehouses/abc&{client}"

    def answer(self, path, body):
        if path == "/oidc/v1/token":
            return (200, {"access_token": "made-up"}) if self.knows_client else (401, {"error": "invalid_client"})
        return 503, {"error_code": "TEMPORARILY_UNAVAILABLE"}
