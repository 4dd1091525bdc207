import hashlib


def digest(secret: str) -> str:
    """Hashes a secret. Secrets are long and random, so a fast hash is enough, and having no salt allows look-ups."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
