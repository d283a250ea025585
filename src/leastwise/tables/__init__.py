"""Files and frames as ordered blocks of columns that can be read again."""
