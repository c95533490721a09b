"""Conversions between MRML nodes and the library's types, and results in the scene."""
