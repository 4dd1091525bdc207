"""Reads users' JSON and YAML files. Both parsers take bytes, and deal with a BOM and UTF-16 themselves."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from lineage_observe_client.errors import InputError


def read(path: Path, parse: Callable[[bytes], Any]) -> Any:
    try:
        return parse(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # The parser's own message quotes the line, which may hold a password.
        where = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{where} is not valid YAML: {error.problem}") from None
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"Cannot parse {path}: {error}") from None


def read_json(path: Path, *, holding: str, written_by: str) -> dict[str, Any]:
    document = read(path, json.loads)
    if not isinstance(document, dict) or not isinstance(document.get(holding), (dict, list)):
        raise InputError(f"{path} has no `{holding}`: expected the file that `{written_by}` writes")
    return document


def read_yaml(path: Path) -> dict[str, Any]:
    document = read(path, yaml.safe_load)
    if not isinstance(document, dict):
        raise InputError(f"{path} does not hold a YAML mapping")
    return document
