"""The processes that carry out a run: site workers, the aggregator, and the simulator of both."""
