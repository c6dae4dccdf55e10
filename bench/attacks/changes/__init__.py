"""Ways to change many graphs at once. `bench.attacks.edits` names them."""
