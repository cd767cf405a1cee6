"""The paper's experiments on its four pairs of Amazon categories."""
