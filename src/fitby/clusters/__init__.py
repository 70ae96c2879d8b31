"""Fits on a cluster. Its own engine schedules the work and moves the data."""
