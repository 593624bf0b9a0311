"""Reading CSV: finding its dialect and types, and parsing blocks of it."""
