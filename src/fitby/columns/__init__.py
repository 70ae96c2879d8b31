"""Arrow columns as the arrays and numbers that kernels take."""
