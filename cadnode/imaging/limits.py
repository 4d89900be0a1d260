"""What is refused before it takes memory. docs/inputs.md states the same figures."""

OBJECT_BYTES = 2 * 1024**3
PIXELS = 150_000_000
NESTING = 32
HEADER_BYTES = 64 * 1024**2
HEADER_ELEMENTS = 500_000
BULK_BYTES = 8 * 1024**2
"""A longer value, such as an embedded document, is left out of the header."""
