"""Checks take Evidence and return a Check; the audit runs all that apply."""
