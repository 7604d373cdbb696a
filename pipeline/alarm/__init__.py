"""Alarms: the rule, what is kept of them, who is told, and the live page."""
