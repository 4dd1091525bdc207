"""The `observe-client` command."""

from __future__ import annotations

import argparse
import logging
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import fields, replace
from datetime import datetime, timedelta, timezone
from importlib.metadata import version
from pathlib import Path

from lineage_observe_client import dbt, gate, runs
from lineage_observe_client.errors import InputError, describe, log
from lineage_observe_client.results import Dataset
from lineage_observe_client.soda import v3

_DURATION = re.compile(r"(\d+)([smhdw])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    log.setLevel(logging.INFO)
    try:
        return int(arguments.command(arguments))
    except InputError as error:
        print(f"observe-client: {error}", file=sys.stderr)
        return 2


def _gate(arguments: argparse.Namespace) -> int:
    if not arguments.url:
        raise InputError("Give the server's address with --url or OBSERVE_URL")
    if not (token := os.environ.get("OBSERVE_TOKEN")):
        raise InputError("Set OBSERVE_TOKEN to a token from `observe token create NAME --scope read`")
    options = {**vars(arguments), "dataset": Dataset(arguments.namespace, arguments.table)}
    question = gate.Question(**{field.name: options[field.name] for field in fields(gate.Question)})
    policy = gate.Policy(**{field.name: options[field.name] for field in fields(gate.Policy)})
    verdict = gate.decide(arguments.url, token, question, policy)
    print(verdict.summary, *verdict.details, sep="\n")
    return 0 if verdict.is_open else 1


def _report(arguments: argparse.Namespace) -> int:
    try:
        run = arguments.read(arguments)
    except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else describe(error)
        raise InputError(f"{arguments.results} is not as its tool writes it: {problem}") from None
    try:
        runs.send([replace(run, job=arguments.job_name or run.job)], arguments.job_namespace)
    except Exception as error:
        log.warning("Check results were not reported: %s", describe(error))
        return 1 if arguments.strict else 0
    return 0


def _read_soda(arguments: argparse.Namespace) -> runs.CheckRun:
    return v3.run_of_file(arguments.results, arguments.configuration, arguments.checks, arguments.namespace)


def _read_dbt(arguments: argparse.Namespace) -> runs.CheckRun:
    project = arguments.project_dir
    results = arguments.results or project / os.environ.get("DBT_TARGET_PATH", "target") / "sources.json"
    arguments.results = results
    namespace = arguments.namespace or dbt.namespace_of_profile(
        project, arguments.profiles_dir, arguments.profile, arguments.target
    )
    return dbt.freshness_run(
        results, arguments.manifest or results.parent / "manifest.json", namespace, arguments.source
    )


def _duration(text: str) -> timedelta:
    if not (match := _DURATION.fullmatch(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 90m, 6h or 2d")
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


def _time(text: str) -> str:
    return (datetime.now(timezone.utc) - _duration(text)).isoformat() if _DURATION.fullmatch(text) else text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="observe-client", description="Report check results, or gate on them.")
    parser.add_argument("--version", action="version", version=version("lineage-observe-client"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_gate_options(commands.add_parser("gate", help="exit with 1 unless a table is fit to use"))
    _add_soda_options(commands.add_parser("soda", help="report a Soda 3 results file"))
    _add_dbt_options(commands.add_parser("dbt-freshness", help="report the last `dbt source freshness`"))
    return parser


def _add_gate_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_gate)
    parser.epilog = "The token comes from OBSERVE_TOKEN. Exit status: 0 open, 1 closed, 2 set up wrongly."
    add = parser.add_argument
    add("namespace", help="for example postgres://db:5432")
    add("table", help="for example shop.marts.orders")
    add("--url", default=os.environ.get("OBSERVE_URL"), help="the server's address (default: OBSERVE_URL)")
    add("--fail-at", choices=gate.SEVERITIES, default="error", help="close from this severity up (default: error)")
    add("--refuse-suspect", action="store_true", help="close if an upstream incident reaches the table")
    add("--max-age", type=_duration, metavar="AGE", help="close if the last write is older, for example 6h")
    add("--max-check-age", type=_duration, metavar="AGE", help="close if the last check is older")
    add("--allow", choices=gate.ALLOWANCES, action="append", default=[], help="stay open in this case; repeatable")
    add("--since", type=_time, metavar="TIME", help="only results since an ISO time, or an age such as 24h")
    add("--until", type=_time, metavar="TIME", help="only results up to then")
    for name in ("check", "column", "category", "dimension", "tool"):
        add(f"--{name}", action="append", default=[], help=f"only results of this {name}; repeatable")
    add("--partitions", choices=("all", "latest"), default="all", help="which partitions count (default: all)")
    add("--timeout", type=int, default=10, metavar="SECONDS", help="wait for the server's backlog (default: 10)")


def _add_soda_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(read=_read_soda)
    add = parser.add_argument
    add("results", type=Path, help="the file that `soda scan -srf` wrote")
    add("-c", "--configuration", type=Path, required=True, metavar="FILE", help="the scan's configuration file")
    add("--checks", type=Path, nargs="+", default=[], metavar="PATH", help="its SodaCL, to name unevaluated checks")
    _add_report_options(parser)


def _add_dbt_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(read=_read_dbt)
    add, environment = parser.add_argument, os.environ.get
    add("results", type=Path, nargs="?", help="default: target/sources.json in the project")
    add("--manifest", type=Path, metavar="FILE", help="default: manifest.json beside the results")
    add("--source", action="append", default=[], metavar="NAME[.TABLE]", help="what dbt selected, if not all")
    add("--project-dir", type=Path, default=environment("DBT_PROJECT_DIR", "."), metavar="DIR", help="as for dbt")
    add("--profiles-dir", type=Path, metavar="DIR", help="as for dbt")
    add("--profile", default=environment("DBT_PROFILE"), help="as for dbt")
    add("--target", default=environment("DBT_TARGET"), help="as for dbt")
    _add_report_options(parser)


def _add_report_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_report)
    parser.epilog = "Events go where OpenLineage's settings say, such as OPENLINEAGE_URL and OPENLINEAGE_API_KEY."
    add = parser.add_argument
    add("--namespace", help="the tables' namespace, instead of the one that the connection gives")
    add("--job-name", help="the job to report as")
    add("--job-namespace", help="default: OPENLINEAGE_NAMESPACE, else `default`")
    add("--strict", action="store_true", help="exit with 1 if the events cannot be delivered")
