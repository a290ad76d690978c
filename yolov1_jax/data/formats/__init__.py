"""One reader for each format, and `detect`, which tells them apart."""
