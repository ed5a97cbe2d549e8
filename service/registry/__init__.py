"""Stored models, and the catalog of names, versions, aliases, jobs and retries."""
