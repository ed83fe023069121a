"""ODL's total variation and filtered backprojection."""
