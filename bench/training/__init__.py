"""From a recipe and a stack of defenses to a served predictor."""
