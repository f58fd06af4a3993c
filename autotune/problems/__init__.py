"""What is tuned: the kinds of problem, their operands and their fusions."""
