"""What a user asks for: the checked description of a study, its players and its files."""
