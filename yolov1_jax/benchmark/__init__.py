"""Timing a config on this machine."""
