"""The cores and memory that a call may use, and how it is followed while it runs."""
