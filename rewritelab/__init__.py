"""Does the program still do the same thing, and does the attack now fail?"""
