"""From requests to searches and back: admission, deadlines and replies."""
