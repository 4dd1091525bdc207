"""The `observe` command."""

import os
import signal
import sys

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, execute_from_command_line, get_commands, load_command_class
from django.db import DatabaseError, InterfaceError

from observe.demo.isolation import isolate
from observe.operations import schema


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "observe.settings"
    name, *arguments = sys.argv[1:] or ["--help"]
    if name == "demo":
        isolate()
    if name in ("backup", "restore"):  # A signal must raise, so that these commands can clean up or roll back.
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # nohup asks for SIGHUP to be ignored.
                signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        django.setup()
        ours = {command: app for command, app in get_commands().items() if app.startswith(("observe", "lineage"))}
        if name in ("--help", "-h"):
            print(usage(ours))
            return
        asks_for_help = {"--help", "-h"} & set(arguments)
        if name in ours and not asks_for_help:
            from observe.operations.startup import prepare_database  # This import needs Django to be set up.

            prepare_database(name)
        if name == "migrate" and not asks_for_help:
            # Django's own `migrate` must not run at the same time as a process that is starting.
            with schema.migration_lock(), schema.schema_transaction():
                schema.migrate(*arguments, verbosity=1)
        else:
            # With --traceback, Django raises a command's error, where it would print it under the name of its class.
            execute_from_command_line([sys.argv[0], name, *["--traceback"] * (name in ours), *arguments])
    except (CommandError, ImproperlyConfigured) as error:
        sys.exit(f"observe: {error}")
    except (DatabaseError, InterfaceError, OSError) as error:
        if "--traceback" in arguments:
            raise
        cause = "" if isinstance(error, OSError) else "The database failed: "
        sys.exit(f"observe: `{name}` did not finish. {cause}{error}")
    except KeyboardInterrupt:
        sys.exit(130)


def usage(commands: dict[str, str]) -> str:
    lines = [f"  {name:<12}{load_command_class(app, name).help}" for name, app in sorted(commands.items())]
    return "\n".join(["usage: observe COMMAND [--help]", "", *lines, "", "`observe help` adds Django's own commands."])
