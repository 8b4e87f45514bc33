import torch
from torch.nn import functional

from lookalike_training.distillation import distil_cnn_f
from lookalike_training.extractors.cnn_f import load_cnn_f
from lookalike_training.run import Run


def test_cnn_f_learns_the_teachers_likeness_and_can_be_used_again(tmp_path):
    """This teacher cares about blue alone, where the pixels differ far more in red."""
    torch.manual_seed(0)
    colours = torch.tensor([[r, 120, b] for r in (20, 235) for b in (100, 150)]).repeat(2, 1)
    pixels = (colours.view(8, 1, 1, 3) + torch.randint(-9, 9, (8, 224, 224, 3))).to(torch.uint8)
    network = distil_cnn_f(pixels, torch.eye(2).repeat(4, 1), 25, Run())
    network.save(tmp_path)
    features = load_cnn_f(tmp_path)(pixels[:4])
    torch.testing.assert_close(features, network(pixels[:4]), atol=1e-3, rtol=1e-3)
    likeness = functional.normalize(features) @ functional.normalize(features).T
    assert likeness.fill_diagonal_(-1).argmax(1).tolist() == [2, 3, 0, 1]
