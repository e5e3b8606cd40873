"""Errors, records, text and forking: what every layer may use."""
