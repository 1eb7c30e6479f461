"""Self-contained HTML pages. They hold no script, fetch nothing, and escape every value."""
