"""Putting each group's rows side by side: partitions, then buckets, labels and a sort."""
