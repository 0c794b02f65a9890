"""From the log to replay: one agent, one state, an audit, and work split by agent."""
