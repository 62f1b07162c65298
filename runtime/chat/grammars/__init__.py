"""Writes grammars in GBNF, the form that the engine takes."""
