import pytest
import torch
from torch.nn import functional

from lookalike_training.extractors.colour import ColourHistograms, _at_grid, main_histogram

RED, BLUE, WHITE, SAND = (200, 30, 40), (30, 60, 190), (255, 255, 255), (255, 235, 200)


def histogram(garment, background, exposure=1.0):
    photo = torch.tensor(background).repeat(96, 96, 1)
    photo[20:80, 30:70] = torch.tensor(garment)
    return main_histogram(ColourHistograms()((photo * exposure).to(torch.uint8)[None]))[0]


def test_it_is_the_garments_colour_not_the_backgrounds_or_the_exposures():
    red = histogram(RED, WHITE)
    assert red @ histogram(RED, SAND) > 0.95
    assert red @ histogram(RED, WHITE, exposure=0.7) > 0.99
    assert red @ histogram(BLUE, WHITE) < 0.05


def test_blank_photos_have_finite_histograms_of_length_one():
    blanks = torch.tensor([0, 255], dtype=torch.uint8).view(2, 1, 1, 1).expand(2, 20, 30, 3)
    lengths = main_histogram(ColourHistograms()(blanks)).norm(dim=1)
    torch.testing.assert_close(lengths, torch.ones(2))


@pytest.mark.parametrize(("size", "side"), [((192, 192), 3), ((80, 60), 1), ((20, 20), 1)])
def test_the_grid_is_of_the_smoothed_picture(size, side):
    pixels = torch.rand(2, *size, 3, generator=torch.Generator().manual_seed(0))
    smooth = functional.avg_pool2d(pixels.permute(0, 3, 1, 2), side)
    wanted = functional.interpolate(smooth, (28, 28)).permute(0, 2, 3, 1)
    torch.testing.assert_close(_at_grid(pixels), wanted)
