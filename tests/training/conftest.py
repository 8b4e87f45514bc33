import pytest
from tests.training.small_siglip import save_small_siglip

from lookalike.cli import main
from lookalike.model.folder import open_model

NARROW = ["--set=fidc.layers=128,64,256", "--set=fidc.batch=16", "--set=fidc.epochs=30"]
OPTIONS = {
    # Whether `auto` keeps int8 depends on the processor.
    "standard": ["--set=views=1", "--set=int8=true"],
    # The real SigLIP takes minutes, so only `standard` runs it.
    "accurate": ["--extractor={siglip}", "--set=second_extractor={siglip}", "--set=int8=false"],
    "fast": ["--teacher={siglip}", "--set=size=64", "--set=sample=24", "--set=int8=false"],
    "fidc": ["--extractor=resnet18.a1_in1k", "--set=size=64", "--set=int8=true", *NARROW],
    "psvd": ["--clusters=6"],
}


@pytest.fixture(scope="session")
def lookalike(tmp_path_factory):
    """Run a command in this process, and return its exit status."""
    cache = tmp_path_factory.mktemp("cache")

    def run(*arguments):
        own_cache = [f"--cache={cache}"] if arguments[0] == "train" else []
        with pytest.raises(SystemExit) as ended:
            main([*map(str, arguments), *own_cache])
        return ended.value.code

    return run


@pytest.fixture(scope="session")
def small_siglip(tmp_path_factory):
    return save_small_siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture(scope="session")
def trained(lookalike, sample_catalog, small_siglip, tmp_path_factory):
    """A recipe's model of the sample catalog, trained when it is first asked for."""
    folder = tmp_path_factory.mktemp("models")

    def model(recipe):
        out = folder / recipe
        if not out.exists():
            options = [option.format(siglip=small_siglip) for option in OPTIONS[recipe]]
            options += [f"--recipe={recipe}", f"--out={out}", f"--vectors={out}.npz"]
            assert lookalike("train", sample_catalog, *options) == 0
        return open_model(out)

    return model
