"""The `observe-client` command."""

from __future__ import annotations

import argparse
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from datetime import datetime, timedelta, timezone
from importlib.metadata import version
from pathlib import Path

from lineage_observe_client import dbt, gate, impact, runs, server
from lineage_observe_client.errors import InputError, describe, log
from lineage_observe_client.files import read
from lineage_observe_client.manifest import Manifest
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


def _token(arguments: argparse.Namespace) -> str:
    if not arguments.url:
        raise InputError("Give the server's address with --url or OBSERVE_URL")
    if not (token := os.environ.get("OBSERVE_TOKEN")):
        raise InputError("Set OBSERVE_TOKEN to a token from `observe token create NAME --scope read`")
    return token


def _gate(arguments: argparse.Namespace) -> int:
    token = _token(arguments)
    options = {**vars(arguments), "dataset": Dataset(arguments.namespace, arguments.table)}
    question = gate.Question(**{field.name: options[field.name] for field in fields(gate.Question)})
    policy = gate.Policy(**{field.name: options[field.name] for field in fields(gate.Policy)})
    verdict = gate.decide(arguments.url, token, question, policy)
    print(verdict.summary, *verdict.details, sep="\n")
    return 0 if verdict.is_open else 1


def _impact(arguments: argparse.Namespace) -> int:
    token, manifests = _token(arguments), [path for path in (arguments.before, arguments.after) if path]
    if len(manifests) != (0 if arguments.tables else 2):
        raise InputError("Give either tables, or two manifests with --before and --after")
    if arguments.column and len(arguments.tables) != 1:
        raise InputError("--column needs exactly one table")
    changes = [impact.Change(table, arguments.column) for table in arguments.tables]
    if manifests:
        with _reading(f"{arguments.before} or {arguments.after}"):
            changed = Manifest(arguments.before).tables_changed_in(Manifest(arguments.after))
        changes = [impact.Change(table, how=how) for table, how in changed.items()]
    environment = None if arguments.all_environments else "production"
    found = impact.ask(arguments.url, token, _dbt_namespace(arguments), changes, environment)
    if arguments.tables and found.unknown:
        raise InputError(f"The server answered: {'; '.join(found.unknown.values())}")
    sys.stdout.buffer.write(impact.markdown(found).encode())
    if reasons := found.reasons_to_fail(arguments.fail_on):
        print(f"observe-client: The change fails, because {' and '.join(reasons[:5])}", file=sys.stderr)
    return 1 if reasons else 0


def _soda(arguments: argparse.Namespace) -> int:
    with _reading(arguments.results):
        run = v3.run_of_file(arguments.results, arguments.configuration, arguments.checks, arguments.namespace)
    named = replace(run, job=arguments.job_name or run.job)
    return _deliver(arguments, "Check results", lambda: runs.send([named], arguments.job_namespace))


def _dbt(arguments: argparse.Namespace) -> int:
    files = dbt.artifacts_in(arguments.folder or dbt.target_folder(arguments.project_dir))
    if not arguments.namespace:
        # The results say which target they are from, so `dbt build --target prod` needs no option here.
        ran_with = dbt.options_of_run(files)
        arguments.profile = arguments.profile or ran_with.get("profile")
        arguments.target = arguments.target or ran_with.get("target")
        if not arguments.profiles_dir and Path(ran_with.get("profiles_dir") or "", "profiles.yml").exists():
            arguments.profiles_dir = ran_with.get("profiles_dir")
    job_namespace = arguments.job_namespace or runs.default_namespace("dbt")
    return _send_artifacts(arguments, "dbt's artifacts", files, source=arguments.source, job_namespace=job_namespace)


def _freshness(arguments: argparse.Namespace) -> int:
    results = arguments.results or dbt.target_folder(arguments.project_dir) / "sources.json"
    files = {"sources": results, "manifest": arguments.manifest or results.parent / "manifest.json"}
    query = {"only": "freshness", "job": arguments.job_name, "source": arguments.source}
    return _send_artifacts(arguments, "Check results", files, **query)


def _exposures(arguments: argparse.Namespace) -> int:
    files = {"manifest": arguments.manifest or dbt.target_folder(arguments.project_dir) / "manifest.json"}
    return _send_artifacts(arguments, "Exposures", files, only="exposures", job=arguments.job_name)


def _send_artifacts(arguments: argparse.Namespace, what: str, files: dict[str, Path], **query: object) -> int:
    texts, parent = {name: read(path, bytes) for name, path in files.items()}, runs.parent_from_environment()
    query |= {"namespace": _dbt_namespace(arguments), "parent": parent and "/".join(parent)}
    query.setdefault("job_namespace", arguments.job_namespace or runs.default_namespace())

    def send() -> None:
        if not (reply := server.post_artifacts(texts, query)):
            log.info("Nothing was sent, because OpenLineage is switched off")
            return
        names = ", ".join(path.name for path in files.values())
        found = "Models: {models:,}. Tests: {tests:,}. Results: {results:,}. Failed: {failed:,}.".format(**reply)
        if not reply["new_events"]:
            found = "Nothing in them was new."
        elif "only" in query:
            found = ""
        log.info("%s", f"Sent {names}, for tables in {query['namespace']}. {found}".strip())
        for warning in reply["warnings"]:
            log.warning("%s", warning)

    return _deliver(arguments, what, send)


@contextmanager
def _reading(path: object) -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else describe(error)
        raise InputError(f"{path} is not as its tool writes it: {problem}") from None


def _deliver(arguments: argparse.Namespace, what: str, send: Callable[[], None]) -> int:
    try:
        send()
    except server.Refused as error:
        raise InputError(str(error)) from None
    except Exception as error:
        why = error if isinstance(error, server.Unavailable) else describe(error)
        log.warning("%s were not reported: %s", what, why)
        return 1 if arguments.strict else 0
    return 0


def _dbt_namespace(arguments: argparse.Namespace) -> str:
    profile, target = arguments.profile or os.getenv("DBT_PROFILE"), arguments.target or os.getenv("DBT_TARGET")
    folders = arguments.project_dir, arguments.profiles_dir
    return str(arguments.namespace or dbt.namespace_of_profile(*folders, profile, target))


def _duration(text: str) -> timedelta:
    if not (match := _DURATION.fullmatch(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 90m, 6h or 2d")
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


def _time(text: str) -> str:
    return (datetime.now(timezone.utc) - _duration(text)).isoformat() if _DURATION.fullmatch(text) else text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="observe-client", description="Report check results, gate on them, or ask what a change would break."
    )
    parser.add_argument("--version", action="version", version=version("lineage-observe-client"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_gate_options(commands.add_parser("gate", help="exit with 1 unless a table is fit to use"))
    _add_soda_options(commands.add_parser("soda", help="report a Soda 3 results file"))
    _add_dbt_options(commands.add_parser("dbt", help="send the artifacts in a dbt project's target folder"))
    _add_freshness_options(commands.add_parser("dbt-freshness", help="report only the last `dbt source freshness`"))
    _add_exposure_options(commands.add_parser("dbt-exposures", help="send only a dbt project's exposures"))
    _add_impact_options(commands.add_parser("impact", help="print what a change would break, as Markdown"))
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
    add("--refuse", choices=gate.REFUSALS, action="append", default=[], help="close for this reason too; repeatable")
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
    parser.set_defaults(command=_soda)
    add = parser.add_argument
    add("results", type=Path, help="the file that `soda scan -srf` wrote")
    add("-c", "--configuration", type=Path, required=True, metavar="FILE", help="the scan's configuration file")
    add("--checks", type=Path, nargs="+", default=[], metavar="PATH", help="its SodaCL, to name unevaluated checks")
    _add_report_options(parser)


def _add_dbt_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_dbt)
    add = parser.add_argument
    add("folder", type=Path, nargs="?", help="default: target/ in the project")
    add("--source", action="append", default=[], metavar="NAME[.TABLE]", help="what `dbt source freshness` selected")
    _add_profile_options(parser)
    _add_report_options(parser, is_one_job=False)


def _add_freshness_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_freshness)
    add = parser.add_argument
    add("results", type=Path, nargs="?", help="default: target/sources.json in the project")
    add("--manifest", type=Path, metavar="FILE", help="default: manifest.json beside the results")
    add("--source", action="append", default=[], metavar="NAME[.TABLE]", help="what dbt selected, if not all")
    _add_profile_options(parser)
    _add_report_options(parser)


def _add_exposure_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("manifest", type=Path, nargs="?", help="default: target/manifest.json in the project")
    _add_profile_options(parser)
    _add_report_options(parser)
    parser.set_defaults(command=_exposures)


def _add_impact_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_impact)
    parser.epilog = "The token comes from OBSERVE_TOKEN. Exit status: 0 passed, 1 failed, 2 no answer."
    add = parser.add_argument
    add("tables", nargs="*", metavar="TABLE", help="for example shop.marts.orders")
    add("--column", action="append", default=[], help="only this column of the table changes; repeatable")
    add("--before", type=Path, metavar="FILE", help="the dbt manifest of production")
    add("--after", type=Path, metavar="FILE", help="the dbt manifest with the change")
    add("--namespace", help="the tables' namespace (default: the one that the dbt profile gives)")
    add("--url", default=os.environ.get("OBSERVE_URL"), help="the server's address (default: OBSERVE_URL)")
    add("--fail-on", choices=impact.TYPES, action="append", default=[], help="fail if it reaches one; repeatable")
    add("--all-environments", action="store_true", help="also count what is outside production")
    _add_profile_options(parser)


def _add_profile_options(parser: argparse.ArgumentParser) -> None:
    add, environment = parser.add_argument, os.environ.get
    add("--project-dir", type=Path, default=environment("DBT_PROJECT_DIR", "."), metavar="DIR", help="as for dbt")
    add("--profiles-dir", type=Path, metavar="DIR", help="as for dbt")
    add("--profile", help="as for dbt")
    add("--target", help="as for dbt")


def _add_report_options(parser: argparse.ArgumentParser, is_one_job: bool = True) -> None:
    parser.epilog = "Events go where OpenLineage's settings say, such as OPENLINEAGE_URL and OPENLINEAGE_API_KEY."
    add = parser.add_argument
    add("--namespace", help="the tables' namespace, instead of the one that the connection gives")
    if is_one_job:
        add("--job-name", help="the job to report as")
    add("--job-namespace", help=f"default: OPENLINEAGE_NAMESPACE, else `{'default' if is_one_job else 'dbt'}`")
    add("--strict", action="store_true", help="exit with 1 if the events cannot be delivered")
