"""Call language models: providers, retries, time limits and usage."""
