"""An attention policy for the routing problems, and its trainer."""
