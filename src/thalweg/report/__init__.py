"""The parts that pages and printed tables are made of."""
