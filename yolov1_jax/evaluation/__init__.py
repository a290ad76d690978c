"""Scoring a saved model or its result files, by the settings of the run that it came from."""
