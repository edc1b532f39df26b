"""The parts that the UCI, USI and GTP commands are built from."""
