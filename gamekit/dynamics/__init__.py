"""Who moves when, who sees what, and which strategies count as the outcome."""
