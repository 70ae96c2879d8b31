"""Rows reduced to one state per group, and the parcels in which both travel."""
