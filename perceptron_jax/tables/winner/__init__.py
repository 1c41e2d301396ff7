"""The best model of a sweep: refitting it, predicting with it, and summing up what it shows."""
