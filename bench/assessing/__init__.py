"""Attack a model that the user has trained, or a table of its predictions, with the attacks of the boards."""
