"""Training, export and evaluation of Lookalike models."""

import os

# Without huge pages, faulting in each large activation takes a CPU as long as computing it.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
