"""The offline backbone: A²DCDR on LightGCN, for interactions without times."""
