"""The HTML report: one page, with its chart library inside."""
