"""Logs and metrics, through Powertools. Neither ever holds a payload or a result."""
