"""What the models with several variance components share."""
