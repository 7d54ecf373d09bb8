"""What users say of themselves that may matter later."""
