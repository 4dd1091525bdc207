"""Turns what OpenLineage's file transport wrote into the files of tests/data."""

import getpass
import json
import lzma
import socket
import sys

from stack import ROOT, TOOLS


def transport(file):
    return {"type": "file", "log_file_path": str(file), "append": True}


def without_built_ins(line):
    """Takes the macros and docs that come with dbt itself out of a line that holds dbt's artifacts."""
    if not line.startswith('{"artifacts"'):
        return line
    files = json.loads(line)["artifacts"]
    macros = {key: macro for key, macro in files["manifest"]["macros"].items() if not key.startswith("macro.dbt")}
    files["manifest"] |= {"macros": macros, "docs": {}}
    return json.dumps({"artifacts": files}) + "\n"


def keep(file, name):
    """Moves the events to tests/data/NAME.jsonl.xz, without this machine's paths, host name and user name."""
    text = "".join(map(without_built_ins, file.read_text().splitlines(keepends=True))) if file.exists() else ""
    places = {str(folder): f"/opt/{folder.name}" for folder in TOOLS.iterdir()}
    places |= {str(folder.resolve()): f"/opt/{folder.name}" for folder in TOOLS.iterdir()}
    for path, replacement in {**places, str(ROOT): "/opt/shop", sys.base_prefix + "/lib/": "/usr/lib/"}.items():
        text = text.replace(path, replacement)
    text = text.replace(json.dumps(socket.gethostname()), '"worker"')
    text = text.replace(f'user_name": "{getpass.getuser()}"', 'user_name": "airflow"')
    target = ROOT / f"tests/data/{name}.jsonl.xz"
    target.parent.mkdir(exist_ok=True)
    target.write_bytes(lzma.compress(text.encode()))
    file.unlink(missing_ok=True)
    print(f"{name}: {len(text.splitlines())} events", flush=True)
