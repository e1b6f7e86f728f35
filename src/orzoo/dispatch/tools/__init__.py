"""The day as a language model plays it: the tools, their replies, and an episode."""
