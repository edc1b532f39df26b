"""Sources of trajectories: self-play, teachers, records and Reanalyse."""
