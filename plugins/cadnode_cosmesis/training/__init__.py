"""Fitting and evaluating the models on photographs, outlines and grades."""
