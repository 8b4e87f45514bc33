import pytest
import torch
from torch import nn

from lookalike_training.run import Run


def fit(run, interrupt_at=None):
    """Returns the weights, and how many epochs this call had to run."""
    run.reseed("start")
    network, begun = nn.Sequential(nn.Dropout(0.3), nn.Linear(3, 1)), []

    def losses():
        if len(begun) == interrupt_at:
            raise KeyboardInterrupt
        begun.append(True)
        for _ in range(4):
            yield (network(torch.randn(8, 3)).float() - 1).square().mean()

    run.optimise("Fit", network, torch.optim.Adam(network.parameters(), 0.1), 6, losses, 24)
    return network[1].weight, len(begun)


def test_a_resumed_run_ends_as_the_uninterrupted_one(tmp_path):
    whole, _ = fit(straight := Run())
    with pytest.raises(KeyboardInterrupt):
        fit(Run(checkpoints=tmp_path, checkpoint_seconds=0), interrupt_at=4)
    weights, epochs = fit(resumed := Run(checkpoints=tmp_path))
    assert epochs == 2
    assert torch.equal(weights, whole)
    assert resumed.evidence == straight.evidence


def test_a_damaged_checkpoint_costs_only_time(tmp_path):
    (tmp_path / "Fit").write_bytes(b"cut short")
    weights, epochs = fit(Run(checkpoints=tmp_path))
    assert epochs == 6
    assert torch.equal(weights, fit(Run())[0])


def test_the_seed_decides():
    assert not torch.equal(fit(Run(seed=1))[0], fit(Run(seed=2))[0])
