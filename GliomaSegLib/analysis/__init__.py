"""Lesion measurements, longitudinal comparison, uncertainty and corrections."""
