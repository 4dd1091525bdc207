import hashlib

from django.conf import settings
from django.contrib.auth.models import AbstractUser
from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone


class Role(models.TextChoices):
    """Each role may do everything that the one before it may."""

    VIEWER = "viewer"
    EDITOR = "editor"
    ADMIN = "admin"


class User(AbstractUser):
    role = models.CharField(max_length=10, choices=Role, default=Role.VIEWER)
    time_zone = models.CharField(max_length=64, default="UTC")
    session_generation = models.IntegerField(db_default=0, default=0, help_text="Raising it ends every session.")

    @classmethod
    def named(cls, name: str) -> "User | None":
        """Finds a user by username or email address, in any letter case."""
        name = name.strip()
        lookup = {"email__iexact" if "@" in name else "username__iexact": name}
        return cls.objects.filter(**lookup).first()

    def _get_session_auth_hash(self, secret: str | None = None) -> str:
        """Django ends a session when this hash changes. Generation 0 keeps Django's hash, which older sessions hold."""
        own: str = super()._get_session_auth_hash(secret)  # type: ignore[misc]
        return f"{own}.{self.session_generation}" if self.session_generation else own

    @property
    def may_use_password(self) -> bool:
        """An account that is linked to the provider has no password, so that removing it there ends its access."""
        return settings.PASSWORDS and not self.identities.exists()

    def has_role(self, role: str) -> bool:
        return Role.values.index(self.role) >= Role.values.index(role)

    @property
    def is_editor(self) -> bool:
        return self.has_role(Role.EDITOR)

    @property
    def is_admin(self) -> bool:
        return self.has_role(Role.ADMIN)


class Identity(models.Model):
    """A user's account at a single sign-on provider. It is found by its subject, since an address can change."""

    user = models.ForeignKey(User, models.CASCADE, related_name="identities")
    issuer = models.TextField()
    subject = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="identity_once")]


class Token(models.Model):
    """Lets a program use the API. Only a hash of the secret is kept."""

    class Scope(models.TextChoices):
        INGEST = "ingest"
        READ = "read"
        ADMIN = "admin"

    name = models.CharField(max_length=100)
    scope = models.CharField(max_length=10, choices=Scope)
    digest = models.CharField(max_length=64, unique=True)
    ending = models.CharField(max_length=4, help_text="The last characters of the secret, to tell tokens apart.")
    created_at = models.DateTimeField()
    last_used_at = models.DateTimeField(null=True, help_text="To the hour.")
    revoked_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()

    def allows(self, scope: str) -> bool:
        return self.scope in (scope, self.Scope.ADMIN)


class SignInLink(models.Model):
    """A secret address under /login/ that lets its holder in. Only a hash of the secret is kept."""

    class Kind(models.TextChoices):
        SETUP = "setup"
        INVITATION = "invitation"
        RESET = "reset"
        DEMO = "demo"
        RECOVERY = "recovery"  # It is made on the server, and needs neither a password nor the provider.

    kind = models.CharField(max_length=10, choices=Kind)
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="links")
    email = models.EmailField(blank=True, help_text="Of the person invited.")
    role = models.CharField(max_length=10, choices=Role, blank=True, help_text="Of the account that it creates.")
    issued_by = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")

    mail_digest = models.CharField(max_length=64, default="", help_text="Of the secret in its latest email.")
    mail_attempts = models.IntegerField(default=0)
    mail_due_at = models.DateTimeField(null=True, db_index=True, help_text="Also the end of a sender's lease.")
    mail_error = models.TextField(default="")

    @property
    def recipient(self) -> str:
        return self.user.email if self.user else self.email


class LoginAttempt(models.Model):
    """A recent try at a password, or request for a reset, that counts towards a limit."""

    account = models.CharField(max_length=64, help_text="Hashed, as people do type passwords into the name field.")
    address = models.CharField(max_length=64)
    at = models.DateTimeField(db_index=True)


class FirstStepsHidden(models.Model):
    """While its one row exists, the overview does not lead admins through an installation's first steps."""

    ONLY_ID = 1

    id = models.IntegerField(primary_key=True)


def digest(secret: str) -> str:
    """Hashes a secret. Secrets are long and random, so a fast hash is enough, and having no salt allows look-ups."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def unused_email(email: str, user: User | None = None) -> str:
    """Refuses an address that belongs to another account than this user's."""
    if email and User.named(email) not in (None, user):
        raise ValidationError("Another account has this address.")
    return email
