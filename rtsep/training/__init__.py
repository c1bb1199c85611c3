"""Trainers for dictionaries and priors, and the recipe for the shipped networks."""
