"""Self-contained HTML pages that show where a detector fails, and displays for notebooks."""
