"""Runs models of `transformers` for inoculate, which sends token ids and computes every loss."""
