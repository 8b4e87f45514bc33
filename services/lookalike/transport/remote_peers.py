"""The embedding and clustering services as search sees them when they run elsewhere."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path

import numpy as np

from lookalike.client import AsyncClient, Credentials
from lookalike.client.status import from_message
from lookalike.collection.peers import Embeddings
from lookalike.concurrency import deadline
from lookalike.errors import (
    InvalidInputError,
    ModelMismatchError,
    UnauthenticatedError,
    UnavailableError,
)
from lookalike.images import EncodedImage
from lookalike.records.vectors import Embedding, Floats
from lookalike.telemetry import traces
from lookalike.transport.conversions import KINDS

_KINDS_BY_NUMBER = {number: kind for kind, number in KINDS.items()}


class RemotePeer:
    """Every call names the model, which the peer loads if it is published and refuses if not."""

    def __init__(
        self, role: str, target: str, credentials: Credentials, connections: int, seconds: float
    ) -> None:
        self._role = role
        self._connect = lambda: AsyncClient(
            target,
            timeout=seconds,
            credentials=credentials,
            connections=connections,
            metadata=traces.headers,
        )
        self._files = [Path(f) for f in (credentials.tls_ca, credentials.tls_cert) if f]
        self._versions = self._file_versions()
        self._clients = [self._connect()]  # The last is in use; calls may still be on the others.

    async def close(self) -> None:
        for client in self._clients:
            await client.close()

    @property
    def _client(self) -> AsyncClient:
        """A channel keeps the certificates that it was made with, so a renewal needs another."""
        with suppress(OSError, InvalidInputError):  # The files are half replaced.
            if (versions := self._file_versions()) != self._versions:
                self._clients = [self._clients[-1], self._connect()]
                self._versions = versions
        return self._clients[-1]

    def _file_versions(self) -> list[int]:
        return [file.stat().st_mtime_ns for file in self._files]

    async def embed(self, photos: Sequence[EncodedImage], model_id: str) -> Embeddings:
        crops = {
            position: (box.left, box.top, box.width, box.height)
            for position, photo in enumerate(photos)
            if (box := photo.crop)
        }
        # With the caller's deadline, a busy peer can refuse at once what it would finish too late.
        client = copy(self._client)
        client.timeout = min(client.timeout, deadline.seconds_left())
        with self._blaming_the_peer(model_id):
            response = await client.embed(
                [photo.data for photo in photos],
                crops=crops,
                model_id=model_id,
                inspect=any(photo.inspect for photo in photos),
            )
        return [
            from_message(r.error)
            if r.HasField("error")
            else Embedding(np.array(r.vector, np.float32), _KINDS_BY_NUMBER.get(r.kind))
            for r in response.results
        ]

    async def assign(self, vectors: Sequence[Floats], model_id: str) -> list[int]:
        with self._blaming_the_peer(model_id):
            response = await self._client.assign([v.tolist() for v in vectors], model_id)
        return [assignment.cluster for assignment in response.assignments]

    @contextmanager
    def _blaming_the_peer(self, model_id: str) -> Iterator[None]:
        """Name the peer in errors, so that callers do not blame the server that they called."""
        try:
            yield
        except UnavailableError as error:
            raise UnavailableError(f"the {self._role} service cannot be reached") from error
        except UnauthenticatedError as error:
            raise UnavailableError(
                f"the {self._role} service does not accept this server's key (--key-file)"
            ) from error
        except ModelMismatchError as error:
            raise ModelMismatchError(
                f"the {self._role} service cannot find model {model_id}; "
                "give every service the same --models"
            ) from error
