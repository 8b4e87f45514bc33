"""Finding, counting, repairing and describing clusters."""
