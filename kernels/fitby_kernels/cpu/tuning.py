"""The thresholds between the CPU's routes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """These affect speed alone; tests lower them."""

    # A bucket's x and y, once sorted, should stay in the second-level cache.
    bucket_rows: int = 1 << 14
    # A task is long enough to dwarf its Python overhead, and short enough to balance the load.
    task_rows: int = 1 << 19
    # With more groups, moving the rows into partitions costs less than merging buckets' states.
    few_groups: int = 1 << 15
    # Merging a state costs about as much as folding this many rows.
    rows_per_merge: int = 64
    # A direct index is quicker than hashing while it is no sparser than this. At most 8.
    direct_slots_per_row: int = 2
    # Strings that spell a number are grouped by it, in a third of the time that fingerprints take.
    numbers_text: bool = True

    # Runs that are not in key order must be merged, which pays only if they are this long.
    shortest_run: int = 8
    # The states of so many windows stay in cache until they are finished.
    rolling_rows: int = 1 << 15
