"""The planning lab: scenarios, their exact values, schedules, episodes, grades, estimates."""
