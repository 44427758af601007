"""Files to and from lazy stacks."""
