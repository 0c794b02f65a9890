-- Each tool's latency, and the shares of its calls that went wrong in each way.
SELECT
    tool,
    count(*) AS calls,
    count(latency_ms) AS timed_calls,
    round(quantile_cont(latency_ms, 0.5), 3) AS p50_ms,
    round(quantile_cont(latency_ms, 0.9), 3) AS p90_ms,
    round(quantile_cont(latency_ms, 0.99), 3) AS p99_ms,
    count(*) FILTER (late) / count(*) AS late_share,
    count(*) FILTER (duplicates > 0) / count(*) AS duplicated_share,
    count(*) FILTER (unanswered) / count(*) AS unanswered_share,
    count(*) FILTER (status IN ('error', 'inconclusive')) / count(*) AS failed_share
FROM calls
GROUP BY tool
ORDER BY calls DESC, tool
