"""Models and their answers as users see them: text, tables, plots, HTML, SQL and scored files."""
