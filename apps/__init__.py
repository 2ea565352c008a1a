"""What users run on their own data."""
