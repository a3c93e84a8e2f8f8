"""The models that predict a candidate's score from those already evaluated."""
