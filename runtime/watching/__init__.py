"""What a run can tell about itself: statistics, times, and a comparison with the interpreter."""
