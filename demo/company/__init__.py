"""Two fictional companies and a repeatable history of each, with fraud planted in it."""

from .case import Case
from .cases import cases_for
from .cast import COMPANIES, Company, Employee
from .delivery import Delivery
from .history import generate_activity, generate_mail

__all__ = [
    "COMPANIES",
    "Case",
    "Company",
    "Delivery",
    "Employee",
    "cases_for",
    "generate_activity",
    "generate_mail",
]
