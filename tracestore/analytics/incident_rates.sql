-- Incidents for each 1,000 decisions, by `{setting}`, which is `build` or `model`.
WITH counts AS (
    SELECT {setting} AS name, count(DISTINCT decision_id) AS decisions, 0 AS incidents, 0 AS blocked
    FROM decision_runs
    GROUP BY {setting}, agent
    UNION ALL
    -- An incident counts for the run in which the record that it is named after was made.
    SELECT {setting}, 0, count(DISTINCT incident),
        count(DISTINCT incident) FILTER (execution = 'blocked')
    FROM findings
    WHERE record_id = incident
    GROUP BY {setting}, agent
)
SELECT
    name,
    sum(decisions) AS decisions,
    sum(incidents) AS incidents,
    1000 * sum(incidents) / nullif(sum(decisions), 0) AS per_1000_decisions,
    sum(blocked) AS blocked
FROM counts
GROUP BY name
ORDER BY per_1000_decisions DESC NULLS FIRST, name
