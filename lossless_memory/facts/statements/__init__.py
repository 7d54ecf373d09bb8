"""What users say of themselves that still holds later, found without a model."""
