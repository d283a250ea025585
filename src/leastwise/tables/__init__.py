"""Files and frames as ordered blocks of columns that can be read again.

`table` defines the interface, and `opening` picks the reader for what a caller passes. The readers
are in `text` (delimited text), `files` (other formats, and folders) and `memory` (arrays, frames
and streams). They share `cells`, which decides what a cell means. `blocks` joins and cuts blocks,
and `stored` serves rows that were read once as tables of their own.
"""
