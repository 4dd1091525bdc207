import hashlib


def digest(secret: str) -> str:
    """Our secrets are long and random, so a fast hash with no salt is enough, and can be looked up."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
