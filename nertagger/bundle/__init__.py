"""The saved model: what describes it (`blueprint`), and its files (`storage`)."""
