"""The forms behind the actions on an incident."""

from django import forms

from lineage.graph.lookup import find_by_name
from lineage.store.models import Dataset
from observe.accounts.models import User
from observe.incidents.actions import MAX_TEXT
from observe.incidents.titles import CAUSES
from observe.tracing.answer import Ref
from observe.web.common.forms import spell

MUTE_HOURS = [(1, "1 hour"), (8, "8 hours"), (24, "1 day"), (168, "1 week")]


class DatasetField(forms.CharField):
    """Takes a dataset's name, with its namespace where the name alone is not enough."""

    def clean(self, value: object) -> Dataset:
        text = super().clean(value)
        found = find_by_name(Dataset, text)
        if len(found) > 1:
            choices = ", ".join(f"“{dataset.namespace} {dataset.name}”" for dataset in found[:5])
            raise forms.ValidationError(f"Several datasets have that name. Enter one of: {choices}.")
        if found:
            return found[0]
        raise forms.ValidationError(f"No dataset is named “{text}”. Give its full name, as its page shows it.")


def name_to_type(dataset: Ref) -> str:
    """Gives the shortest text that `DatasetField` reads as this dataset."""
    is_enough = [one.id for one in find_by_name(Dataset, dataset.name)] == [int(dataset.id)]
    return dataset.name if is_enough else spell(dataset.namespace, dataset.name)


class AssignmentForm(forms.Form):
    assignee = forms.ModelChoiceField(User.objects.filter(is_active=True), required=False)


class CommentForm(forms.Form):
    text = forms.CharField(label="Comment", max_length=10_000, widget=forms.Textarea)


class MuteForm(forms.Form):
    hours = forms.TypedChoiceField(label="Mute for", choices=[(0, "Unmute"), *MUTE_HOURS], coerce=int)


class OriginForm(forms.Form):
    dataset = DatasetField(
        label="Where it really began", error_messages={"required": "Name the table in which it began."}
    )
    cause = forms.ChoiceField(choices=list(CAUSES.items()))
    note = forms.CharField(label="What happened", required=False, max_length=MAX_TEXT, widget=forms.Textarea)


class MendingForm(forms.Form):
    dataset = forms.ModelChoiceField(Dataset.objects.all(), required=False, widget=forms.HiddenInput)


INCIDENT_ACTIONS: dict[str, type[forms.Form]] = {
    "acknowledge": forms.Form,
    "assign": AssignmentForm,
    "comment": CommentForm,
    "mute": MuteForm,
    "verify": forms.Form,
    "resolve": forms.Form,
    "reopen": forms.Form,
    "origin": OriginForm,
    "traced-origin": forms.Form,
    "mended": MendingForm,
    "not-mended": MendingForm,
}
