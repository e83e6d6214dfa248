from functools import cache, partial

import factory
from django.contrib.auth.hashers import make_password
from factory.django import DjangoModelFactory

from ingestion.people.models import Person
from tenants.accounts.models import User
from tenants.models import Membership, Organisation

PASSWORD = "correct horse battery"


class UserFactory(DjangoModelFactory):
    class Meta:
        model = User

    email = factory.Sequence(lambda n: f"user{n}@people.example")
    password = factory.LazyFunction(cache(partial(make_password, PASSWORD)))


class OrganisationFactory(DjangoModelFactory):
    class Meta:
        model = Organisation

    slug = factory.Sequence(lambda n: f"tenant-{n}")
    name = factory.LazyAttribute(lambda organisation: organisation.slug.title())


class MembershipFactory(DjangoModelFactory):
    class Meta:
        model = Membership

    user = factory.SubFactory(UserFactory)
    role = "owner"


class PersonFactory(DjangoModelFactory):
    class Meta:
        model = Person

    name = "Dana Whitlock"
    email = factory.LazyAttribute(
        lambda person: f"{person.name.split()[0].lower()}@northwind.example"
    )
