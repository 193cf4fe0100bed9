"""Methods that penalise total correlation, and the estimators they share."""
