"""One run: steps go to the target and to the model, and differences come out."""
