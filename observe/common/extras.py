"""The optional libraries, each of which comes with an extra of this package."""

from importlib.util import find_spec

from django.core.exceptions import ImproperlyConfigured


def require_extra(extra: str, module: str, feature: str) -> None:
    if find_spec(module) is None:
        raise ImproperlyConfigured(f'{feature} needs the extra "{extra}". In a clone, run: pip install ".[{extra}]"')
