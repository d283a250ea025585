"""Text to trees: the words, the arithmetic and the terms of a formula."""
