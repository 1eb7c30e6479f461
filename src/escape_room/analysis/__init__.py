"""Journals to tidy frames, and frames to estimates."""
