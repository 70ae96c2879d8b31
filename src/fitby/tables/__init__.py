"""A fit's groups, and the tables with a row for each of them."""
