CREATE TABLE lossless_memory (format INTEGER NOT NULL);

-- Times are microseconds since 1970 in UTC. Payloads are not compressed, so that checkpoints are
-- quick and anyone can verify an erasure by searching the file.
CREATE TABLE journal (
    scope VARCHAR NOT NULL,
    seq BIGINT NOT NULL,
    "commit" BIGINT NOT NULL,
    id VARCHAR NOT NULL,
    type VARCHAR NOT NULL,
    "at" BIGINT NOT NULL,
    recorded_at BIGINT NOT NULL,
    payload VARCHAR NOT NULL USING COMPRESSION uncompressed
);

CREATE TABLE segments (
    scope VARCHAR NOT NULL,
    producer VARCHAR NOT NULL,
    first BIGINT NOT NULL,
    last BIGINT NOT NULL,
    head BIGINT NOT NULL,
    part INTEGER NOT NULL,
    data BLOB NOT NULL USING COMPRESSION uncompressed
);

-- The views are for people; the library never reads them. Their times are in UTC.
-- DuckDB's JSON refuses a lone surrogate, so it shows as U+FFFD. Escaped backslashes are respelled
-- first, so that none is taken for the start of one.
CREATE VIEW records AS
SELECT
    scope, seq, id, type,
    make_timestamp("at") AS "at",
    make_timestamp(recorded_at) AS recorded_at,
    TRY_CAST(
        regexp_replace(replace(payload, '\\', '\u005c'), '\\ud[89a-f]..', '\\ufffd', 'g') AS JSON
    ) AS data
FROM journal
ANTI JOIN (
    SELECT scope, regexp_extract(payload, '"target":"([^"]*)"', 1) AS id
    FROM journal WHERE type = 'tombstone'
) USING (scope, id)
WHERE type <> 'forgotten';

CREATE VIEW messages AS
SELECT
    scope, seq, id, "at",
    data ->> '$.conversation' AS conversation,
    data ->> '$.raw.role' AS role,
    data ->> '$.raw.name' AS name,
    CASE json_type(data, '$.raw.content')
        WHEN 'ARRAY' THEN array_to_string(
            (data ->> '$.raw.content[*].text')
            || (data ->> '$.raw.content[*].content[*].text')
            || list_filter(
                data ->> '$.raw.content[*].content', lambda text: NOT starts_with(text, '[{"')
            ),
            chr(10)
        )
        ELSE data ->> '$.raw.content'
    END AS text,
    data ->> '$.external_id' AS external_id,
    data ->> '$.parent' AS parent,
    data -> '$.raw' AS raw
FROM records WHERE type = 'message';

CREATE VIEW conversations AS
SELECT scope, conversation, count(*) AS messages, min("at") AS first_at, max("at") AS last_at
FROM messages GROUP BY scope, conversation;

CREATE VIEW summaries AS
SELECT
    scope, seq, id, "at",
    data ->> '$.conversation' AS conversation,
    TRY_CAST(data ->> '$.depth' AS INTEGER) AS depth,
    data ->> '$.text' AS text,
    data ->> '$.model' AS model,
    data ->> '$.sources[*]' AS sources
FROM records WHERE type = 'summary';

CREATE VIEW notes AS
SELECT
    scope, seq, id, "at",
    coalesce(data ->> '$.kind', 'fact') AS kind,
    data ->> '$.text' AS text,
    data ->> '$.tags[*]' AS tags,
    data ->> '$.sources[*]' AS sources,
    coalesce(TRY_CAST(data ->> '$.pinned' AS BOOLEAN), false) AS pinned,
    TRY_CAST(data ->> '$.expires_at' AS TIMESTAMP) AS expires_at,
    data -> '$.metadata' AS metadata
FROM records WHERE type = 'note';

CREATE VIEW sources AS
SELECT
    scope, seq, id, "at",
    data ->> '$.description' AS description,
    data ->> '$.path' AS path,
    data ->> '$.text' AS text
FROM records WHERE type = 'source';

CREATE VIEW syntheses AS
SELECT
    scope, seq, id, "at",
    data ->> '$.text' AS text,
    data ->> '$.model' AS model,
    data ->> '$.sources[*]' AS sources
FROM records WHERE type = 'synthesis';
