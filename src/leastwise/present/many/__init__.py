"""Many fits as users see them: their keys, their one table, their summary and their report."""
