"""From the user's options to the specification of a model."""
