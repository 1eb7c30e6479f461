"""Everything that a match does not need: studies, providers, money, analysis, pages and the command."""
