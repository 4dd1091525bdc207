"""Builds a recorded dbt project from its compiled SQL, with the skips and errors of `dbt build`."""

import hashlib
import json
import lzma
import re
from functools import cache

import psycopg

from tests.benchmarks.drills import dbt_reports
from tests.benchmarks.drills.faults import DATA, Code, Edit, Limit, Outcome


class DbtProject:
    """The recording holds two healthy builds: the first, and a later one with incremental SQL and a catalog."""

    ways = ("events", "artifacts", "all")

    def __init__(self, name):
        self.name, self.sources = name, lzma.decompress((DATA / f"{name}.sql.xz").read_bytes()).decode()
        recorded = json.loads(lzma.decompress((DATA / f"{name}.json.xz").read_bytes()))
        self.arrivals, self.churn, self.seeds = recorded["arrivals"], recorded["churn"], recorded["seeds"]
        self.recorded = {first: json.dumps(recorded["first" if first else "later"]) for first in (True, False)}
        self.manifest, self.catalog = (recorded["later"]["artifacts"][part] for part in ("manifest", "catalog"))
        self.nodes = self.manifest["nodes"] | self.manifest["sources"]
        self.source_tables = [f"{node['schema']}.{node['identifier']}" for node in self.manifest["sources"].values()]
        self.ancestors = cache(self._ancestors)

    def code(self):
        own = {key: node for key, node in self.manifest["macros"].items() if node["package_name"] == self._package()}
        texts = {key: node["raw_code"] for key, node in self.nodes.items() if key.startswith("model.")}
        texts |= {key: node["macro_sql"] for key, node in own.items()}
        found = [Code(key, text, self._tables(self._users(key))) for key, text in texts.items()]
        return [one for one in found if one.datasets]

    def seed_files(self):
        return [Code(key, text, self._tables([key])) for key, text in self.seeds.items()]

    def limits(self):
        return [
            Limit(key, self._tables([node["attached_node"]])[0], node["column_name"], most)
            for key, node in self.nodes.items()
            if isinstance(most := node.get("test_metadata", {}).get("kwargs", {}).get("max_value"), int | float)
        ]

    def recompiled(self, fault):
        """A macro that asks the warehouse for a source's columns selects a null for one that was renamed."""
        if fault.kind != "renamed":
            return []
        (source,) = [key for key in self.manifest["sources"] if self._tables([key]) == fault.datasets]
        macros = self.manifest["macros"]
        asking = {key for key, macro in macros.items() if "adapter.get_columns_in_relation" in macro["macro_sql"]}
        readers = [key for key in self.manifest["child_map"][source] if asking & self._parts(key)]
        return [Edit(key, f"cast({fault.columns[0]} as ", "cast(null as ") for key in readers]

    def report(self, fault, outcomes, day):
        return dbt_reports.report(self._edited(fault, first=not day), outcomes, day)

    def build(self, db, fault, day):
        first = not day
        artifacts, outcomes, seeds = self._edited(fault, first)["artifacts"], {}, dict(self.seeds)
        for unit, old, new in fault.edits:
            if unit in seeds:
                seeds[unit] = seeds[unit].replace(old, new, 1)
        nodes = artifacts["manifest"]["nodes"] | artifacts["manifest"]["unit_tests"]
        origins = {key for key in self.nodes if self._tables([key])[0] in fault.datasets}
        for result in artifacts["run_results"]["results"]:
            key, sql = result["unique_id"], result["compiled_code"]
            if self._is_skipped(key, outcomes):
                outcomes[key] = Outcome("skipped")
            elif key.startswith("exposure."):
                outcomes[key] = Outcome("no-op", 0)
            elif _is_test(key) and origins and not origins & self.ancestors(key):
                # The day's build passes without a fault, so a test that the fault cannot reach need not run.
                outcomes[key] = Outcome("pass", 0)
            else:
                outcomes[key] = self._run(db, key, nodes[key], seeds.get(key, sql), first)
        return outcomes

    def _run(self, db, key, node, text, first):
        try:
            with db.transaction():
                if key.startswith("test."):
                    (failures,) = db.execute(f"SELECT count(*) FROM (\n{text}\n) dbt_internal_test").fetchone()
                    return Outcome("fail" if failures else "pass", failures)
                if key.startswith("unit_test."):
                    return _unit_test(db, text, node["expect"]["rows"])
                if first:
                    db.execute(f"CREATE SCHEMA IF NOT EXISTS {node['schema']}")
                if key.startswith("seed."):
                    return _seed(db, node["relation_name"], text, self.catalog["nodes"][key]["columns"])
                return _model(db, node, text, first)
        except psycopg.OperationalError:
            raise
        except psycopg.Error as error:
            return Outcome("error", message=str(error))

    def _is_skipped(self, key, outcomes):
        """A test that did not pass stops each model that is downstream of everything that the test reads."""
        above, parents = self.ancestors(key), self.manifest["parent_map"]
        if key.startswith("unit_test."):
            return self._is_skipped(parents[key][0], outcomes)
        for other, outcome in outcomes.items():
            if outcome.status not in ("fail", "error", "skipped"):
                continue
            if other in above or (other.startswith("unit_test.") and key in parents[other]):
                return True
            if other.startswith("test.") and key.startswith("model.") and above.issuperset(parents[other]):
                return True
        return False

    def _edited(self, fault, first):
        """The recorded build with the fault's edits, in the source and in everything that was compiled from it."""
        build = json.loads(self.recorded[first])
        manifest = build["artifacts"]["manifest"]
        results = {result["unique_id"]: result for result in build["artifacts"]["run_results"]["results"]}
        for unit, old, new in fault.recompiled:
            for holder in (manifest["nodes"][unit], results[unit]):
                holder["compiled_code"] = holder["compiled_code"].replace(old, new, 1)
        for unit, old, new in fault.edits + fault.harmless:
            node = manifest["nodes"].get(unit) or manifest["macros"][unit]
            if unit in self.seeds:
                node["checksum"]["checksum"] = _checksum(self.seeds[unit].replace(old, new, 1))
                continue
            if unit.startswith("test."):
                node["test_metadata"]["kwargs"]["max_value"] = int(new)
                node["compiled_code"] = re.sub(rf"(>=?|<=) {re.escape(old)}\b", rf"\1 {new}", node["compiled_code"])
                results[unit]["compiled_code"] = node["compiled_code"]
                limit = "__" + old.replace(".", "_")
                build.setdefault("renamed", {})[unit] = f"__{new}".join(node["name"].rsplit(limit, 1))
                continue
            if unit.startswith("macro."):
                node["macro_sql"] = node["macro_sql"].replace(old, new)
            else:
                node["raw_code"] = node["raw_code"].replace(old, new)
                node["checksum"]["checksum"] = _checksum(node["raw_code"])
            users = self._users(unit)
            users += [key for key in manifest["unit_tests"] if manifest["parent_map"][key][0] in users]
            for holder in (holders.get(key, {}) for key in users for holders in (manifest["nodes"], results)):
                if holder.get("compiled_code"):
                    holder["compiled_code"] = holder["compiled_code"].replace(old, new)
                for cte in holder.get("extra_ctes", []):
                    cte["sql"] = cte["sql"].replace(old, new)
        return build

    def _users(self, unit):
        """The models whose compiled SQL holds the text of this model or macro."""
        return [key for key in self.nodes if key.startswith("model.") and unit in self._parts(key)]

    def _parts(self, key):
        node = self.nodes.get(key) or self.manifest["macros"][key]
        parts = [*node["depends_on"]["macros"], *(cte["id"] for cte in node.get("extra_ctes", []))]
        return {key}.union(*(self._parts(part) for part in parts if part != key))

    def _ancestors(self, key):
        parents = self.manifest["parent_map"][key]
        return frozenset(parents).union(*map(self.ancestors, parents))

    def _package(self):
        return self.manifest["metadata"]["project_name"]

    def _tables(self, keys):
        nodes = [self.nodes[key] for key in keys]
        return [f"wh.{node['schema']}.{node.get('alias') or node['identifier']}" for node in nodes]


def _is_test(key):
    return key.startswith(("test.", "unit_test."))


def _checksum(text):
    return hashlib.sha256(text.strip().encode()).hexdigest()


def _model(db, node, sql, first):
    """As in dbt, replacing a table or a view drops the views that read it."""
    name, config = node["relation_name"], node["config"]
    if config["materialized"] == "incremental" and not first:
        db.execute(f"CREATE TEMPORARY TABLE dbt_tmp AS (\n{sql}\n)")
        if key := config["unique_key"]:
            db.execute(f"DELETE FROM {name} WHERE {key} IN (SELECT {key} FROM dbt_tmp)")
        columns = ", ".join(column.name for column in db.execute(f"SELECT * FROM {name} LIMIT 0").description)
        done = db.execute(f"INSERT INTO {name} ({columns}) SELECT {columns} FROM dbt_tmp")
        db.execute("DROP TABLE dbt_tmp")
    else:
        kind = "VIEW" if config["materialized"] == "view" else "TABLE"
        db.execute(f"DROP {kind} IF EXISTS {name} CASCADE")
        done = db.execute(f"CREATE {kind} {name} AS (\n{sql}\n)")
    return Outcome("success", done.rowcount, done.statusmessage)


def _seed(db, name, text, columns):
    types = ", ".join(f"{column['name']} {column['type']}" for column in columns.values())
    db.execute(f"CREATE TABLE IF NOT EXISTS {name} ({types}); TRUNCATE {name}")
    with (cursor := db.cursor()).copy(f"COPY {name} FROM STDIN (FORMAT csv, HEADER)") as copy:
        copy.write(text)
    return Outcome("success", cursor.rowcount, f"INSERT {cursor.rowcount}")


def _unit_test(db, sql, expected):
    columns = list(expected[0])
    wanted = sorted([str(row[column]) for column in columns] for row in expected)
    found = sorted(list(map(str, row)) for row in db.execute(f"SELECT {', '.join(columns)} FROM (\n{sql}\n) actual"))
    if found == wanted:
        return Outcome("pass", 0)
    lines = [["@@ ", *columns]]
    if len(found) == len(wanted):
        for row, other in zip(wanted, found, strict=True):
            cells = [old if old == new else f"{old}→{new}" for old, new in zip(row, other, strict=True)]
            lines.append(["   " if row == other else "→  ", *cells])
    else:
        lines += [["---", *row] for row in wanted if row not in found]
        lines += [["+++", *row] for row in found if row not in wanted]
    table = "".join(",".join(line) + "\r\n" for line in lines)
    return Outcome("fail", 1, f"\n\nactual differs from expected:\n\n{table}\n")
