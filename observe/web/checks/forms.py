from django import forms

from observe.quality.terms import Severity


class SeverityOverride(forms.Form):
    severity = forms.ChoiceField(choices=Severity.choices, required=False)
