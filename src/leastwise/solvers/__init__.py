"""One method a file: arrays in, a Solution out, no input or output."""
