"""What end-to-end tests and benchmarks share. docs/internals/testing.md is the guide."""

from . import lab, make
from .api import Api, ApiError
from .audit import AuditLog
from .objects import condition, dig, is_ready
from .tenant import Tenant
from .wait import consistently, eventually, eventually_equal

__all__ = [
    "Api",
    "ApiError",
    "AuditLog",
    "Tenant",
    "condition",
    "consistently",
    "dig",
    "eventually",
    "eventually_equal",
    "is_ready",
    "lab",
    "make",
]
