"""Who plays: language models, stand-ins fitted to them, and agents whose behaviour is known."""
