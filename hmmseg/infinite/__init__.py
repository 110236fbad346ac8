"""What holds however long the data grow: nodes, barriers, and forgetting."""
