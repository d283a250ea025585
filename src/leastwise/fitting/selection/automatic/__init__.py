"""What --auto chooses: the terms, the target's scale and the pairs."""
