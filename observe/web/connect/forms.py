from django import forms

from lineage.store.models import Dataset


class TokenNameForm(forms.Form):
    name = forms.CharField(max_length=100)


class AliasForm(forms.Form):
    dataset = forms.ModelChoiceField(Dataset.objects.all())
    other = forms.ModelChoiceField(Dataset.objects.all())
