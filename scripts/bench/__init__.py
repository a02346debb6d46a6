"""Speed and memory beside peers, in one run. docs/benchmarks.md has the method."""
