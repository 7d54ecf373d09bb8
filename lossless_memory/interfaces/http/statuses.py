"""The HTTP status of each of our errors."""

from lossless_memory import errors

_STATUSES = {
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.InvalidInput: 422,
    errors.BudgetTooSmall: 422,
    errors.IncompatibleStore: 500,
    errors.StoreError: 503,
}


def status_of(error: errors.LosslessMemoryError) -> int:
    return next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)
