"""The request that a model is sent: what goes in, and how it is made to fit."""
