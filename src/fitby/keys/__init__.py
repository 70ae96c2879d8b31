"""Key columns: into one integer per row for the kernels, and back into their own types."""
