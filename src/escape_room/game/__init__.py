"""The rules, the puzzles, the memory window and the exact solution. Nothing here knows of text or files."""
