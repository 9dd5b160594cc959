"""Source trees: git, what is spec and what is code, worktrees, and the processes that run in them."""
