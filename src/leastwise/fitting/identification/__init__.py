"""What the training rows leave open about a new row: separation, relations among terms, noise."""
