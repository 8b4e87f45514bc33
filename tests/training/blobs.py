"""Well-separated groups of points, whose right clustering is known."""

import torch


def blobs(groups, each=40, width=12, spread=0.25):
    torch.manual_seed(0)
    labels = torch.arange(groups).repeat(each)
    centres = 2 * torch.randn(groups, width)
    return centres[labels] + spread * torch.randn(len(labels), width), labels, centres
