"""`fitby serve`: the library behind HTTP. Only this package imports the web framework."""
