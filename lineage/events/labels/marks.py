"""Marks names within a label, and fits a label into a sentence."""

from typing import Protocol


class Labelled(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def label(self) -> str: ...


def code(text: str) -> str:
    return f"`{text.replace('`', '')}`"


def plain(label: str) -> str:
    return label.replace("`", "")


def words(thing: Labelled) -> str:
    """Gives the label of a check, a job or a failure. One that has no label is shown by its name."""
    return thing.label or code(thing.name)


def quoted(check: Labelled) -> str:
    """Gives a check's label for use in a sentence. Quotes keep a label of several words apart from the sentence."""
    label = words(check)
    return label if label == code(label) else f'"{label}"'


def opening(job: Labelled) -> str:
    """Gives a job's label for the start of a sentence."""
    return capital(words(job))


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def uncapital(sentence: str) -> str:
    """Fits a sentence into another. A first word such as "DAG" keeps its capitals."""
    return sentence if sentence[1:2].isupper() else sentence[:1].lower() + sentence[1:]
