"""Named failures. Their messages are written for users, and are safe to send to callers."""


class LookalikeError(Exception):
    """A failure whose message names the cause."""


class InvalidInputError(LookalikeError):
    """The request, file or setting is wrong; trying again unchanged cannot help."""


class ImageError(InvalidInputError):
    """An image is corrupt, of an unknown format or past a limit."""


class CatalogError(InvalidInputError):
    """A catalog folder or table cannot be read as a whole."""


class ModelError(LookalikeError):
    """A model folder is missing, damaged or of a newer format."""


class DeviceError(LookalikeError):
    """The device that was asked for cannot be used."""


class TrainingError(LookalikeError):
    """No sound model can be trained from these photos and settings."""


class UnauthenticatedError(LookalikeError):
    """The call has no key, or one that the server does not know."""


class PermissionDeniedError(LookalikeError):
    """The call's key may read, but not write."""


class NotFoundError(LookalikeError):
    """The catalog has no such product or image."""


class NoPhotoError(NotFoundError):
    """The product exists, but all its images are set aside as junk."""


class DamagedImageError(NotFoundError):
    """The stored copy of an image is not what was written. Writing it again repairs it."""


class ModelMismatchError(LookalikeError):
    """A request, a store or another service belongs to a different model."""


class OverloadedError(LookalikeError):
    """A queue is full; the same call may succeed after a pause."""


class UnavailableError(LookalikeError):
    """A server or the store cannot be reached; the same call may succeed later."""


class StoreError(UnavailableError):
    """The database or the image store is unreachable, stalled, full or damaged."""


class OvertakenError(UnavailableError):
    """A later write of the same thing came first, so this one was not applied."""


class SupersededError(UnavailableError):
    """The store has moved to another model, or is about to; the work must be done again with it."""


class DeadlineError(LookalikeError):
    """A call ran out of time. A write may still have been applied, and is safe to repeat."""


class DownloadError(LookalikeError):
    """An image's URL is refused, or did not deliver."""


TRANSIENT = (OverloadedError, UnavailableError, DeadlineError)  # A later retry may succeed.
