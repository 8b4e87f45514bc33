from pathlib import Path

from google.protobuf import descriptor_pb2
from grpc_tools import protoc
from protos.generate import PROTOS, generate

import lookalike.v1


def test_committed_code_is_what_the_protos_generate(tmp_path):
    generate(tmp_path)

    def sources(folder):
        return {file.name: file.read_text() for file in folder.glob("*_pb2*")}

    committed = sources(Path(lookalike.v1.__file__).parent)
    assert committed == sources(tmp_path / "lookalike" / "v1"), "run `python protos/generate.py`"


def test_every_field_is_documented(tmp_path):
    out = tmp_path / "set"
    includes = [f"-I{PROTOS}", f"-I{Path(protoc.__file__).parent / '_proto'}"]
    files = map(str, PROTOS.rglob("*.proto"))
    assert protoc.main(["protoc", *includes, "--include_source_info", f"-o{out}", *files]) == 0
    for file in descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes()).file:
        places = file.source_code_info.location
        commented = {tuple(place.path) for place in places if place.leading_comments}
        for m, message in enumerate(file.message_type):
            for f, field in enumerate(message.field):
                assert (4, m, 2, f) in commented, f"{message.name}.{field.name}"
