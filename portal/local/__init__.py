"""A whole deployment on one machine, for the demo, live simulations, tests and benchmarks."""
