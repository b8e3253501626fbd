"""The only place that guesses what a topic is, from its name, its rhythm and its values."""
