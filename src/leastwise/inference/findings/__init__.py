"""What the user should know before trusting a model, in plain words. One topic a file."""
