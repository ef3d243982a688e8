"""Progress and tables, in a terminal or a notebook."""
