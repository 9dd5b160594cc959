"""Source trees: git, copies of a checkout, import pinning and builds."""
