from django.contrib.auth.forms import BaseUserCreationForm

from tenants.accounts.models import User


class NewUserForm(BaseUserCreationForm):
    class Meta:
        model = User
        fields = ("email", "name")
