from django import forms

from observe.quality.terms import Severity


class SeverityForm(forms.Form):
    severity = forms.ChoiceField(choices=Severity.choices, required=False)
