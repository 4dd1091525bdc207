import pytest
from django.core.exceptions import ImproperlyConfigured

from observe.common import environment

BASE_URL = "https://observe.example.com"


@pytest.mark.parametrize(
    ("name", "value", "read", "reason"),
    [
        ("OBSERVE_BASE_URL", "observe.example.com", environment.base_url, "must start with https://"),
        ("OBSERVE_BASE_URL", "https://example.com/observe", environment.base_url, "no path"),
        ("EMAIL_URL", "smtp://me:a/b#c@mail", environment.email, "Percent-encode"),
        ("EMAIL_URL", "smtp://", environment.email, "must name a host"),
        ("OBSERVE_ALERT_DELAY", "1m", lambda: environment.number("OBSERVE_ALERT_DELAY", 60), "whole number"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, name, value, read, reason):
    monkeypatch.setenv(name, value)

    with pytest.raises(ImproperlyConfigured, match=f"{name}.*{reason}"):
        read()


def test_a_weak_key_or_an_unusable_data_folder_is_refused(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ImproperlyConfigured, match="Cannot use the data folder"):
        environment.secret_key(tmp_path / "file")
    monkeypatch.setenv("OBSERVE_SECRET_KEY", "changeme")
    with pytest.raises(ImproperlyConfigured, match="at least 50 characters"):
        environment.secret_key(tmp_path)


def test_the_base_url_is_spelled_as_a_browser_would(monkeypatch):
    monkeypatch.setenv("OBSERVE_BASE_URL", " HTTPS://Observe.Example.com:443/ ")

    assert environment.base_url() == BASE_URL


@pytest.mark.one_database
def test_behind_a_tls_proxy_hosts_cookies_and_csrf_follow_from_the_base_url(install):
    app = install(OBSERVE_BASE_URL=BASE_URL)
    server = app.serve()
    proxied = {"Host": "observe.example.com", "X-Forwarded-Proto": "https"}

    assert "no issues" in app.run("check", "--deploy", "--fail-level", "WARNING").stdout
    assert f"{BASE_URL}/login/" in server.output
    page = app.request("/login/", headers=proxied)
    assert "Secure" in page.getheader("Set-Cookie")
    assert page.getheader("Strict-Transport-Security")
    assert app.request("/login/", headers={"Host": "other.example.com"}).status == 400
    assert app.request("/healthz", headers={"Host": "10.1.2.3"}).status == 200

    cookie = page.getheader("Set-Cookie").partition(";")[0].strip()
    form = f"csrfmiddlewaretoken={cookie.partition('=')[2]}"
    headers = {"Cookie": cookie, "Content-Type": "application/x-www-form-urlencoded"}
    assert app.request("/login/", form, headers | proxied | {"Origin": BASE_URL}).status == 200
    assert app.request("/login/", form, headers | {"Origin": BASE_URL}).status == 200  # a proxy that adds nothing
    assert app.request("/login/", form, headers | proxied | {"Origin": "https://other.example.com"}).status == 403
