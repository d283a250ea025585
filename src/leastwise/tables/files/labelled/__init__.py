"""Stata, SPSS and SAS files, whose numbers may carry labels. pyreadstat decodes them."""
