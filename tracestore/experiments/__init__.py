"""The two experiments on a real model: late answers, and planning."""
