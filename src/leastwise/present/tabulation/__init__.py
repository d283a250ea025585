"""Several models side by side, as journals print them."""
