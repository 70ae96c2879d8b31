"""New fits from the states of others, without their rows."""

from fitby.combining.operations import check_mergeable, merge, rollup

__all__ = ["check_mergeable", "merge", "rollup"]
