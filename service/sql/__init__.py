"""Writing SQL for several databases. Import it late: sqlglot would slow every start."""
