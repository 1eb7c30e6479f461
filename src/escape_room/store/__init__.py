"""What is kept on disk: journals, the workspace, identities, and the reading of a text file."""
