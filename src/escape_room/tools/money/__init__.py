"""Prices, the ledger, the estimate, and which run a short budget opens next."""
