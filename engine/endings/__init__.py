"""What the rules alone say about a position: forced mates, and the bounds on its value."""
