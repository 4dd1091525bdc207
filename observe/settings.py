"""Django settings, all from the environment. docs/configuration.md lists the variables."""

from pathlib import Path
from urllib.parse import urlsplit

from django.http.request import split_domain_port
from platformdirs import user_data_dir

from observe.common import environment as env
from observe.common import sso_settings

DATA_DIR = Path(env.text("OBSERVE_DATA_DIR", user_data_dir("lineage-observe"))).expanduser().resolve()
BASE_URL = env.base_url()
SECRET_KEY = env.secret_key(DATA_DIR)
DATABASES = {"default": env.database(DATA_DIR)}
REDIS_URL = env.url("REDIS_URL", ["redis", "rediss"])
ALERT_EMAILS = env.words("OBSERVE_ALERT_EMAILS")
ALERT_DELAY = env.number("OBSERVE_ALERT_DELAY", 60)
RETENTION_DAYS = env.number("OBSERVE_RETENTION_DAYS", 0)

INSTALLED_APPS = [
    "observe.accounts",
    "observe.operations",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "lineage.store",
    "observe.common",
    "observe.quality",
    "observe.monitors",
    "observe.incidents.outbox",
    "observe.warehouses",
    "observe.incidents",
    "observe.checks",
    "observe.scope.products",
    "observe.slas",
    "observe.scope.environments",
    "observe.catalog.exposures",
    "observe.scope.hiding",
    "observe.scope.maintenance",
    "observe.alerts",
    "observe.alerts.reports",
    "observe.pipeline",
    "observe.operations.consumer",
    "observe.web",
    "observe.demo",
]

MIGRATION_MODULES = {"lineage": "lineage.migrations"}
MIDDLEWARE = [
    "observe.api.errors.json_refusals",
    "observe.web.common.middleware.skip_page_middleware",
    "observe.web.common.middleware.explain_unknown_host",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "observe.web.common.middleware.content_security_policy",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "observe.web.accounts.middleware.LoginRequired",
    "observe.web.accounts.middleware.user_time_zone",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

ROOT_URLCONF = "observe.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
USE_I18N = False
USE_TZ = True
TIME_ZONE = "UTC"

# Pages. A wheel carries templates/ and static/ inside the package; a checkout has them beside it.
_package = Path(__file__).parent
_assets = _package if (_package / "templates").is_dir() else _package.parent
STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]
WHITENOISE_USE_FINDERS = True
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "observe.web.common.context.worker_warning",
                "observe.web.common.context.rebuild_progress",
                "observe.web.common.context.signing_in",
            ],
        },
    }
]

# Accounts
AUTH_USER_MODEL = "accounts.User"
SSO = sso_settings.single_sign_on()
PASSWORDS = sso_settings.passwords(SSO)
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "overview"
LOGOUT_REDIRECT_URL = LOGIN_URL
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
]
# Cookies ignore the port, so Django's usual names would clash with other tools on the same host.
SESSION_COOKIE_NAME = "observe_session"
CSRF_COOKIE_NAME = "observe_csrf"
CSRF_FAILURE_VIEW = "observe.web.accounts.unsent.csrf_failure"

# Hosts and TLS follow from the base URL.
_host = split_domain_port(urlsplit(BASE_URL).netloc)[0]
ALLOWED_HOSTS = [_host, *env.LOOPBACK, *env.words("OBSERVE_ALLOWED_HOSTS")]
CSRF_TRUSTED_ORIGINS = [BASE_URL]
BEHIND_TLS = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = BASE_URL.startswith("https://")
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if BEHIND_TLS else 0
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") if BEHIND_TLS else None
# The domain's owner decides on HSTS for subdomains and on preloading. The proxy redirects to HTTPS, because a
# redirect from Django would loop behind a proxy that sends no X-Forwarded-Proto.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W008", "security.W021"]

# Email
_email = env.email()
EMAIL_CONFIGURED = bool(_email)
EMAIL_BACKEND = f"django.core.mail.backends.{'smtp' if _email else 'dummy'}.EmailBackend"
EMAIL_HOST = _email.get("EMAIL_HOST", "")
EMAIL_HOST_USER = _email.get("EMAIL_HOST_USER") or ""
EMAIL_HOST_PASSWORD = _email.get("EMAIL_HOST_PASSWORD") or ""
EMAIL_USE_TLS = _email.get("EMAIL_USE_TLS", False)
EMAIL_USE_SSL = _email.get("EMAIL_USE_SSL", False)
EMAIL_PORT = _email.get("EMAIL_PORT") or (465 if EMAIL_USE_SSL else 587 if EMAIL_USE_TLS else 25)
EMAIL_TIMEOUT = 20
DEFAULT_FROM_EMAIL = env.text(
    "OBSERVE_EMAIL_FROM", f"Lineage Observe <observe@{'localhost' if _host in env.LOOPBACK else _host}>"
)

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "filters": {"outages": {"()": "observe.common.logs.OutageFilter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain", "filters": ["outages"]}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django": {"level": "ERROR"}, "sqlglot": {"level": "ERROR"}},
}
