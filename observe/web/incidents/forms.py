"""The forms behind the actions on an incident."""

from django import forms

from lineage.graph.lookup import find_dataset
from lineage.store.models import Dataset
from observe.accounts.models import User
from observe.web.incidents.failures import CAUSES

MUTE_HOURS = [(1, "1 hour"), (8, "8 hours"), (24, "1 day"), (168, "1 week")]


class DatasetField(forms.CharField):
    """A table's name, after its namespace and a space where the name alone is not enough."""

    def clean(self, value: object) -> Dataset | None:
        text = super().clean(value)
        if not text:
            return None
        found = list(Dataset.objects.filter(name=text)[:5]) or list(Dataset.objects.filter(name__iexact=text)[:5])
        if len(found) > 1:
            choices = ", ".join(f"“{dataset.namespace} {dataset.name}”" for dataset in found)
            raise forms.ValidationError(f"Several datasets have that name. Enter one of: {choices}.")
        namespace, _, name = text.partition(" ")
        if dataset := found[0] if found else find_dataset(namespace, name.strip()):
            return dataset
        raise forms.ValidationError(f"No dataset is named “{text}”. Give its full name, as its page shows it.")


class Assignment(forms.Form):
    assignee = forms.ModelChoiceField(User.objects.filter(is_active=True), required=False)


class Comment(forms.Form):
    text = forms.CharField(label="Comment", max_length=10_000, widget=forms.Textarea)


class Mute(forms.Form):
    hours = forms.TypedChoiceField(label="Mute for", choices=[(0, "Unmute"), *MUTE_HOURS], coerce=int)


class Origin(forms.Form):
    dataset = DatasetField(required=False, help_text="Leave it empty to go back to the traced origin.")
    cause = forms.ChoiceField(choices=list(CAUSES.items()))
    note = forms.CharField(required=False, max_length=2000)


INCIDENT_ACTIONS: dict[str, type[forms.Form]] = {
    "acknowledge": forms.Form,
    "assign": Assignment,
    "comment": Comment,
    "mute": Mute,
    "resolve": forms.Form,
    "origin": Origin,
}
