"""Random size charts, placeholders and swatches, for the junk network, its tests and its benchmark.

A held-out `Artist` has fonts, words, icons and patterns that training never sees.
"""
