"""Terms: a column, or a small expression over columns."""

from fitby.terms.term import Term, TextTerm, make_term

__all__ = ["Term", "TextTerm", "make_term"]
