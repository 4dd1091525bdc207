import pytest
from django.test import Client

from observe.accounts import tokens

PASSWORD = "correct horse battery"


@pytest.fixture
def make_user(db, django_user_model):
    def make(role="viewer", username=None, **fields):
        name = username or role
        fields = {"email": f"{name}@example.com", "password": PASSWORD} | fields
        return django_user_model.objects.create_user(name, role=role, **fields)

    return make


@pytest.fixture
def sign_in(make_user):
    """`sign_in("editor")` is a test client with a new user of that role, who is its `.user`."""

    def client_for(role="viewer", **fields):
        client = Client()
        client.user = make_user(role, **fields)
        client.force_login(client.user)
        return client

    return client_for


@pytest.fixture
def api(db):
    """`api("read")` is a test client with a new token of that scope."""
    return lambda scope="admin": Client(headers={"Authorization": f"Bearer {tokens.create(scope, scope)}"})
