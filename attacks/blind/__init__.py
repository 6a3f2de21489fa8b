"""The parts of `brop`. All that they know of the program, they learn from how its workers end."""
