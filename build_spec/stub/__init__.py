"""The small program that the single executable starts as. It unpacks the real one, once.

Whatever it imports is unpacked at every start, so it keeps to a little of the standard library.
"""
