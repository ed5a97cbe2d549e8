"""What the service does, as plain functions that routes and jobs both call."""
