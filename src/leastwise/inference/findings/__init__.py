"""Findings: what the user should know before trusting a model, in plain words.

Each module has one topic. `remedies` tries out advice before a finding gives it.
"""
