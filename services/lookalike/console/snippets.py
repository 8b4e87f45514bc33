"""A query as code to paste. Catalog text reaches it only through `repr`, JSON and `shlex`."""

import json
import shlex
from typing import Any

from google.protobuf.json_format import MessageToDict

from lookalike.client import Credentials, requests
from lookalike.v1.search_pb2 import Filter


def as_python(arguments: dict[str, Any], target: str, photo: str | None) -> str:
    """`arguments` are those of `Client.recommend`, and `photo` is the name of the image's file."""
    imports = ["import lookalike"]
    lines = [f"{name}={_literal(value)}," for name, value in arguments.items()]
    if photo is not None:
        imports.insert(0, "from pathlib import Path\n")
        lines.insert(0, f"image=Path({photo!r}).read_bytes(),")
    if any(isinstance(test, Filter) for test in arguments.get("where", ())):
        imports.append("from lookalike.client import filters")
    return "\n".join(
        [
            *imports,
            "",
            f"with lookalike.Client({target!r}) as client:",
            "    response = client.recommend(",
            *(f"        {line}" for line in lines),
            "    )",
            "for result in response.results:",
            "    print(result.product_id, result.distance)",
        ]
    )


def as_grpcurl(
    arguments: dict[str, Any], target: str, photo: str | None, tls: Credentials, with_key: bool
) -> str:
    """For a POSIX shell. Secrets are named by the variables that the Python client reads."""
    request = requests.recommend(**arguments, image=None if photo is None else b"")
    fields = MessageToDict(request, preserving_proto_field_name=True)
    fields.pop("image", None)
    members = ",\n".join(f"  {json.dumps(name)}: {json.dumps(v)}" for name, v in fields.items())
    options = ['-cacert "$LOOKALIKE_TLS_CA"' if tls.tls_ca else "-plaintext"]
    if tls.tls_cert:
        options.append('-cert "$LOOKALIKE_TLS_CERT" -key "$LOOKALIKE_TLS_KEY"')
    if tls.tls_name:
        options.append(f"-servername {shlex.quote(tls.tls_name)}")
    if with_key:
        options.append('-H "authorization: Bearer $LOOKALIKE_KEY"')
    command = " ".join(["grpcurl", *options])
    method = f"{shlex.quote(target)} lookalike.v1.SearchService/Recommend"
    if photo is None:
        body = shlex.quote(f"{{\n{members}\n}}")
        return f"{command} -d {body} {method}"
    # A photo is too long for a command line, so it goes through standard input.
    opening = shlex.quote(f'{{\n{members},\n  "image": "')
    image = f"\"$(base64 < {shlex.quote(photo)} | tr -d '\\r\\n')\""
    return f"printf %s {opening} {image} '\"\n}}' | {command} -d @ {method}"


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, Filter):
        return f"filters.in_clusters({', '.join(map(str, value.clusters.numbers))})"
    return repr(value)
