"""The normal equations of absorbed effects, which are sparse, huge and singular."""
