"""Writing cells for spreadsheets."""

FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


def as_text(cell: str) -> str:
    """A user's name for something, written so that no spreadsheet takes it for a formula."""
    return f"'{cell}" if cell.startswith(FORMULA_SIGNS) else cell
