"""fitby against its peers, side by side: for `fitby bench`, and for the project's own suite."""
