"""What is kept on disk: journals, their folders, the workspace, and the reading of a text file."""
