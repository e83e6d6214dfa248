import re
from urllib.parse import parse_qsl, urlencode

from django import forms

from analytics.console.activity_form import ActivityForm
from analytics.console.search_form import SearchForm
from analytics.searches.models import SavedSearch


class SavedSearchForm(forms.ModelForm):
    class Meta:
        model = SavedSearch
        fields = ("name", "page", "query")
        widgets = {"query": forms.Textarea({"class": "code vLargeTextField", "rows": 3})}

    def clean_query(self) -> str:
        """Only filters that the search accepts are kept, and never a place in its pages."""
        query = re.sub(r"\A[^=?]*\?", "", self.cleaned_data["query"])
        is_activity = self.cleaned_data.get("page") == SavedSearch.Page.ACTIVITY
        search = (ActivityForm if is_activity else SearchForm)(dict(parse_qsl(query)))
        if not search.is_valid():
            raise forms.ValidationError(
                [f"{name}: {error}" for name, errors in search.errors.items() for error in errors]
            )
        if not search.filters:
            raise forms.ValidationError("That holds no filter of this search.")
        return urlencode(search.filters)
