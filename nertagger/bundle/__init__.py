"""The saved model: what describes it (`spec`), its files (`storage`), and their `versions`."""
