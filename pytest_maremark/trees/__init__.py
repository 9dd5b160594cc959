"""Source trees: git, what is spec and what is code, checkouts, and the processes that run in them."""
