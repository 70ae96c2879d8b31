"""Arrays in, arrays out: the back ends of fitby and the arithmetic that they share."""
