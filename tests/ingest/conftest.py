import pytest
from testbed.tiny_model import photo


@pytest.fixture
def table(tmp_path):
    """Writes a table of the given rows, beside the photos 0.png to 9.png."""
    for seed in range(10):
        (tmp_path / f"{seed}.png").write_bytes(photo(seed))

    def write(*rows, header="id,image,price", name="c.csv"):
        (tmp_path / name).write_text("\n".join([header, *rows, ""]))
        return tmp_path / name

    return write
