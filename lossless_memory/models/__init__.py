"""The models that a memory calls: language models and embedders."""
