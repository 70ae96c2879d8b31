"""Fits of files on the server, which run in turn and outlast a restart."""
