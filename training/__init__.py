"""The scripts and the text that fit the small models in the wheel."""
