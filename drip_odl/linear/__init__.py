"""Any linear ODL operator as a batched, differentiable torch map."""
