-- The parts are joined as text, since DuckDB's JSON functions would round their numbers.
-- The inner names are unusual so that none of them captures a column in the caller's argument.
CREATE MACRO whole_input(request_seq) AS (
    SELECT concat(
        if(_is_list, '[', '{"messages":['),
        string_agg(_text, ',' ORDER BY _place) FILTER (_member IS NULL),
        ']',
        string_agg(',' || to_json(_member)::VARCHAR || ':' || _text, '' ORDER BY _member),
        if(_is_list, '', '}')
    )::JSON
    FROM (
        SELECT agent AS _agent, seq AS _seq, conversation_id AS _conversation,
            call_number AS _call, is_list AS _is_list
        FROM prompts
    )
    LEFT JOIN (
        SELECT agent AS _of, conversation_id AS _in, first_call AS _first, last_call AS _last,
            place AS _place, member_name AS _member, message::VARCHAR AS _text
        FROM messages
    ) ON _of = _agent AND _in = _conversation AND _call BETWEEN _first AND _last
    WHERE _seq = request_seq
    GROUP BY _seq, _is_list
)
