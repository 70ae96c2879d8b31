"""What follows from a fit's states alone, with no rows."""
