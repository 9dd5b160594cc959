"""Fresh pytest processes, and both ends of the conversation with them."""
