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
