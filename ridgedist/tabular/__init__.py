"""The one reader of tables, for `fit`, `compare` and designs from a file."""

from ridgedist.tabular.table import Table, read_table

__all__ = ["Table", "read_table"]
