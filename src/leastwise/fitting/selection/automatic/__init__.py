"""The search behind the option `auto`: curves, the target's scale, and interactions of pairs."""
