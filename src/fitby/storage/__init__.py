"""Where bytes go: the names and formats of files, safe outputs, and temporary files."""
