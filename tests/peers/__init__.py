"""Other people's software that tests and benchmarks run against, installed on first use."""
