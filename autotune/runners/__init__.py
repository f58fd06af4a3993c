"""Runners execute Plans, in this process or in a worker that can be killed. They know nothing of convolution."""
