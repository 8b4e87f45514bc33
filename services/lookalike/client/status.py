"""The one mapping between named errors and gRPC statuses, in both directions."""

import re
from collections.abc import Iterable

import grpc

from lookalike import errors
from lookalike.v1.common_pb2 import Error

REASON_KEY = "lookalike-reason"  # in the trailing metadata of a failed call
# Seconds since 1970. With a write, when it was sent; with OVERTAKEN, the server's own time.
TIME_KEY = "lookalike-time"

_Code = grpc.StatusCode
# Subclasses come before their bases; a code without a reason means the last class that has it.
_STATUSES: list[tuple[type[errors.LookalikeError], grpc.StatusCode, str]] = [
    (errors.ImageError, _Code.INVALID_ARGUMENT, "BAD_IMAGE"),
    (errors.InvalidInputError, _Code.INVALID_ARGUMENT, "BAD_REQUEST"),
    (errors.UnauthenticatedError, _Code.UNAUTHENTICATED, "UNAUTHENTICATED"),
    (errors.PermissionDeniedError, _Code.PERMISSION_DENIED, "PERMISSION_DENIED"),
    (errors.ModelError, _Code.FAILED_PRECONDITION, "BAD_MODEL"),
    (errors.NoPhotoError, _Code.NOT_FOUND, "NO_PHOTO"),
    (errors.NotFoundError, _Code.NOT_FOUND, "NOT_FOUND"),
    (errors.ModelMismatchError, _Code.FAILED_PRECONDITION, "MODEL_MISMATCH"),
    (errors.OverloadedError, _Code.RESOURCE_EXHAUSTED, "OVERLOADED"),
    (errors.OvertakenError, _Code.ABORTED, "OVERTAKEN"),
    (errors.UnavailableError, _Code.UNAVAILABLE, "UNAVAILABLE"),
    (errors.DeadlineError, _Code.DEADLINE_EXCEEDED, "DEADLINE"),
    (errors.LookalikeError, _Code.INTERNAL, "INTERNAL"),
]


def status_of(error: errors.LookalikeError) -> tuple[grpc.StatusCode, str]:
    """An error's status code and stable reason."""
    return next((code, reason) for kind, code, reason in _STATUSES if isinstance(error, kind))


def to_message(error: errors.LookalikeError) -> Error:
    """An error as the result of one item of a batch."""
    code, reason = status_of(error)
    return Error(code=code.value[0], reason=reason, message=str(error))


def from_message(error: Error) -> errors.LookalikeError:
    """The exception for an item's error, for callers who would rather raise it."""
    kinds = {reason: kind for kind, _, reason in _STATUSES}
    return kinds.get(error.reason, errors.LookalikeError)(error.message)


def is_unhealthy(failure: grpc.RpcError) -> bool:
    """Whether a call was not sent because the server's health is NOT_SERVING."""
    return "backend unhealthy" in (failure.details() or "")


def from_call(failure: grpc.RpcError, target: str) -> errors.LookalikeError:
    """The exception for a failed call to `target`."""
    code, details = failure.code(), failure.details() or ""
    trailers: Iterable = failure.trailing_metadata() or ()
    for key, reason in trailers:
        if key == REASON_KEY:
            return from_message(Error(reason=reason, message=details))
    # The rest come from gRPC itself, not from a handler.
    if code == _Code.CANCELLED:
        return errors.UnavailableError(
            f"{target} cancelled the call, as it does when stopping or flooded; try again shortly"
        )
    if code == _Code.UNAVAILABLE:
        if is_unhealthy(failure):
            return errors.UnavailableError(f"{target} reports that it cannot serve; see its log")
        if re.search("handshake|ssl|tls|peer name", details, re.IGNORECASE):
            return errors.UnavailableError(f"TLS with {target} failed: {details}")
        # A server that wants TLS, or a client's certificate, just closes the connection.
        hint = "" if "refused" in details else " If it uses TLS, set the LOOKALIKE_TLS_* variables."
        return errors.UnavailableError(
            f"no Lookalike server answers at {target}; is it running?{hint}"
        )
    if code == _Code.UNIMPLEMENTED:
        return errors.InvalidInputError(f"the server at {target} does not have this call's role")
    if code == _Code.RESOURCE_EXHAUSTED and "larger than max" in details:
        return errors.InvalidInputError(f"the request is too large for {target}: {details}")
    kinds = {known: kind for kind, known, _ in _STATUSES}
    return kinds.get(code, errors.LookalikeError)(f"{target}: {details}")
