"""Options and answers, written once for routes, jobs and the spec."""
