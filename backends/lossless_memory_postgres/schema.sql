CREATE TABLE lossless_memory (format integer NOT NULL);

-- Every key begins with the scope, so both tables can be partitioned or sharded by it.
-- Times are microseconds since 1970 in UTC. A payload is text, because jsonb would reorder its keys
-- and refuse a NUL.
CREATE TABLE journal (
    scope text COLLATE "C" NOT NULL,
    seq bigint NOT NULL,
    commit bigint NOT NULL,
    id text COLLATE "C" NOT NULL,
    type text NOT NULL,
    at bigint NOT NULL,
    recorded_at bigint NOT NULL,
    payload text NOT NULL,
    PRIMARY KEY (scope, seq)
);
CREATE INDEX ON journal (scope, id);

CREATE TABLE segments (
    scope text COLLATE "C" NOT NULL,
    producer text COLLATE "C" NOT NULL,
    first bigint NOT NULL,
    last bigint NOT NULL,
    head bigint NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (scope, producer, first, last)
);
ALTER TABLE segments ALTER data SET STORAGE EXTERNAL;  -- Vectors do not compress.

-- The views are for people; the library never reads them.
-- jsonb refuses a NUL and a lone surrogate, so both show as U+FFFD. Escaped backslashes are
-- respelled first, so that none is taken for the start of one.
CREATE FUNCTION payload_as_json(payload text) RETURNS jsonb IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN regexp_replace(replace(payload, '\\', '\u005c'), '\\u(0000|d[89a-f]..)', '�', 'g');
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END
$$;

CREATE FUNCTION texts(list jsonb) RETURNS text[] IMMUTABLE LANGUAGE sql
AS 'SELECT ARRAY(SELECT jsonb_array_elements_text(list))';

CREATE VIEW records AS
SELECT
    scope, seq, id, type,
    timestamptz 'epoch' + at * interval '1 microsecond' AS at,
    timestamptz 'epoch' + recorded_at * interval '1 microsecond' AS recorded_at,
    data
FROM journal, payload_as_json(payload) AS data
WHERE type <> 'forgotten' AND NOT EXISTS (
    SELECT FROM journal AS tombstone
    WHERE tombstone.scope = journal.scope AND tombstone.type = 'tombstone'
    AND substring(tombstone.payload FROM '"target":"([^"]*)"') = journal.id
);

CREATE VIEW messages AS
SELECT
    scope, seq, id, at,
    data ->> 'conversation' AS conversation,
    data #>> '{raw,role}' AS role,
    data #>> '{raw,name}' AS name,
    CASE jsonb_typeof(data #> '{raw,content}')
        WHEN 'array' THEN array_to_string(
            texts(
                jsonb_path_query_array(data, '$.raw.content[*].text')
                || jsonb_path_query_array(data, '$.raw.content[*].content[*].text')
                || jsonb_path_query_array(data, '$.raw.content[*].content ? (@.type() == "string")')
            ),
            chr(10)
        )
        ELSE data #>> '{raw,content}'
    END AS text,
    data ->> 'external_id' AS external_id,
    data ->> 'parent' AS parent,
    data -> 'raw' AS raw
FROM records WHERE type = 'message';

CREATE VIEW conversations AS
SELECT scope, conversation, count(*) AS messages, min(at) AS first_at, max(at) AS last_at
FROM messages GROUP BY scope, conversation;

CREATE VIEW summaries AS
SELECT
    scope, seq, id, at,
    data ->> 'conversation' AS conversation,
    (data ->> 'depth')::integer AS depth,
    data ->> 'text' AS text,
    data ->> 'model' AS model,
    texts(data -> 'sources') AS sources
FROM records WHERE type = 'summary';

CREATE VIEW notes AS
SELECT
    scope, seq, id, at,
    coalesce(data ->> 'kind', 'fact') AS kind,
    data ->> 'text' AS text,
    texts(data -> 'tags') AS tags,
    texts(data -> 'sources') AS sources,
    coalesce((data ->> 'pinned')::boolean, false) AS pinned,
    (data ->> 'expires_at')::timestamptz AS expires_at,
    data -> 'metadata' AS metadata
FROM records WHERE type = 'note';

CREATE VIEW sources AS
SELECT
    scope, seq, id, at,
    data ->> 'description' AS description,
    data ->> 'path' AS path,
    data ->> 'text' AS text
FROM records WHERE type = 'source';

CREATE VIEW syntheses AS
SELECT
    scope, seq, id, at,
    data ->> 'text' AS text,
    data ->> 'model' AS model,
    texts(data -> 'sources') AS sources
FROM records WHERE type = 'synthesis';
