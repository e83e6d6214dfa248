"""Two fictional companies and a repeatable history of their mail, with fraud planted in it."""

from .cast import COMPANIES, Company, Employee
from .delivery import Delivery
from .history import generate_mail

__all__ = [
    "COMPANIES",
    "Company",
    "Delivery",
    "Employee",
    "generate_mail",
]
