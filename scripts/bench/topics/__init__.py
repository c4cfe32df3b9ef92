"""Each module here is a topic of the benchmark."""
