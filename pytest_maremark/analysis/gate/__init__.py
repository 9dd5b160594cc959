"""The scorer: two records in, one decision out."""
