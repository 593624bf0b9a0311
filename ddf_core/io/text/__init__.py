"""What CSV, JSON and plain text share: encodings, blocks of records, and the notations of values."""
