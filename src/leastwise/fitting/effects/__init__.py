"""Models with absorbed effects: their rows, their steps, their rank and their separation."""
