"""What passes between an algorithm and a runner: a device's facts, a Plan, and the outcome of running it."""
