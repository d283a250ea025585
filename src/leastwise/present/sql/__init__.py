"""A model's prediction as a SQL expression, for DuckDB, SQLite or PostgreSQL."""
