-- The tables, and the functions that read and change them. `tables.rs` fills in the schema and the
-- planner's settings.
--
-- Each change is one call of a function, and so one statement and one round trip. No row stays locked
-- while the server waits for a client. A function also keeps its plans, which a pooler would take from a
-- prepared statement.

CREATE TABLE @.version (version integer NOT NULL);

-- A replacement is a new row with a new id. While it is being written, it is a draft and has no name.
CREATE TABLE @.sessions (
    id bigint PRIMARY KEY,
    first_offset bigint NOT NULL DEFAULT 1,
    last_offset bigint NOT NULL DEFAULT 0,
    bytes bigint NOT NULL DEFAULT 0,
    written_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    last_event_at bigint,
    epoch bigint,
    locked_until timestamptz,
    summary_time bigint,
    writer_pid integer,
    name text COLLATE "C" UNIQUE,
    draft_of text COLLATE "C",
    last_hash text,
    meta text NOT NULL,
    summary text
) WITH (fillfactor = 80);

CREATE INDEX sessions_draft_of ON @.sessions (draft_of) WHERE draft_of IS NOT NULL;

CREATE TABLE @.records (
    session bigint NOT NULL,
    id bigint NOT NULL,
    starts_commit boolean NOT NULL,
    line text NOT NULL,
    PRIMARY KEY (session, id)
);

-- Snapshots and blobs. Their content is in parts, which nobody reads until a row here names their upload.
CREATE TABLE @.objects (
    session bigint NOT NULL,
    upload bigint NOT NULL,
    bytes bigint NOT NULL,
    name text COLLATE "C" NOT NULL,
    PRIMARY KEY (session, name)
);

CREATE TABLE @.parts (
    session bigint NOT NULL,
    upload bigint NOT NULL,
    staged_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    part integer NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (session, upload, part)
);

-- The random ids of sessions that were deleted lately. The request that created one may be sent again,
-- or arrive late, and must not bring it back.
CREATE TABLE @.deleted (
    session bigint PRIMARY KEY,
    deleted_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE INDEX deleted_at ON @.deleted (deleted_at);

-- The names of sessions that were removed on purpose, and that a pull of everything leaves out.
CREATE TABLE @.removed (name text COLLATE "C" PRIMARY KEY);

-- The default compression is several times slower, but not every server has this one.
DO $$ BEGIN
    ALTER TABLE @.records ALTER line SET COMPRESSION lz4;
    ALTER TABLE @.parts ALTER content SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN NULL;
END $$;

CREATE FUNCTION @.commit_durably() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
END $$;

-- A session's row, by name or else by id, with its lines from `low` to `high`. If `max_bytes` cuts those
-- short, `cut` is the offset of the last line that was taken.
CREATE FUNCTION @.read(
    session_name text, session_id bigint, low bigint, high bigint, from_end boolean, max_bytes bigint
) RETURNS TABLE (
    incarnation bigint, meta_json text, first bigint, last bigint, hash text, size bigint, pid integer,
    cut bigint, lines text, written timestamptz
) LANGUAGE plpgsql STABLE ON_INDEXES AS $$
DECLARE
    stored @.sessions;
    one record;
    taken bigint := 0;
BEGIN
    IF session_name IS NULL THEN
        SELECT * INTO stored FROM @.sessions WHERE id = session_id;
    ELSE
        SELECT * INTO stored FROM @.sessions WHERE name = session_name;
    END IF;
    IF NOT FOUND THEN RETURN; END IF;
    incarnation := stored.id;
    meta_json := stored.meta;
    first := stored.first_offset;
    last := stored.last_offset;
    hash := stored.last_hash;
    size := stored.bytes;
    written := stored.written_at;
    pid := CASE WHEN stored.locked_until > clock_timestamp() THEN stored.writer_pid END;
    high := least(high, last);
    IF low <= high THEN
        IF from_end THEN
            FOR one IN SELECT id, octet_length(line) AS bytes FROM @.records
                WHERE session = incarnation AND id BETWEEN low AND high ORDER BY id DESC
            LOOP
                taken := taken + one.bytes + 1;
                IF taken >= max_bytes THEN cut := one.id; low := cut; EXIT; END IF;
            END LOOP;
        ELSIF size >= max_bytes THEN
            FOR one IN SELECT id, octet_length(line) AS bytes FROM @.records
                WHERE session = incarnation AND id BETWEEN low AND high ORDER BY id
            LOOP
                taken := taken + one.bytes + 1;
                IF taken >= max_bytes THEN cut := one.id; high := cut; EXIT; END IF;
            END LOOP;
        END IF;
        SELECT string_agg(line, chr(10)) INTO lines FROM (
            SELECT line FROM @.records WHERE session = incarnation AND id BETWEEN low AND high ORDER BY id
        ) AS in_order;
    END IF;
    RETURN NEXT;
END $$;

CREATE FUNCTION @.start_of_window(session_id bigint, last bigint, min_records bigint, min_bytes bigint)
RETURNS bigint LANGUAGE plpgsql STABLE ON_INDEXES AS $$
DECLARE
    one record;
    taken bigint := 0;
BEGIN
    FOR one IN SELECT id, starts_commit, octet_length(line) AS bytes FROM @.records
        WHERE session = session_id AND id <= last ORDER BY id DESC
    LOOP
        taken := taken + one.bytes + 1;
        IF one.starts_commit AND taken > min_bytes AND last - one.id >= min_records THEN
            RETURN one.id;
        END IF;
    END LOOP;
    RETURN 0;
END $$;

-- Takes a session's lock, and gives its id. With `new_id`, it first creates the session if that is absent.
CREATE FUNCTION @.lock(
    session_name text, new_epoch bigint, pid integer, lease interval, new_id bigint, new_meta text, new_hash text,
    OUT verdict text, OUT incarnation bigint
) LANGUAGE plpgsql ON_INDEXES AS $$
BEGIN
    PERFORM @.commit_durably();
    IF new_id IS NOT NULL THEN
        INSERT INTO @.sessions (id, name, meta, last_hash) VALUES (new_id, session_name, new_meta, new_hash)
        ON CONFLICT DO NOTHING;
    END IF;
    UPDATE @.sessions SET epoch = new_epoch, writer_pid = pid, locked_until = clock_timestamp() + lease
    WHERE name = session_name
        AND (locked_until IS NULL OR locked_until <= clock_timestamp() OR epoch = new_epoch)
    RETURNING id INTO incarnation;
    verdict := CASE
        WHEN FOUND THEN 'done'
        WHEN EXISTS (SELECT FROM @.sessions WHERE name = session_name) THEN 'locked'
        ELSE 'gone' END;
END $$;

-- Whether a session's row is as a writer knows it.
CREATE FUNCTION @.check_fence(stored @.sessions, last bigint, hash text, lock_epoch bigint)
RETURNS text LANGUAGE sql AS $$
    SELECT CASE
        WHEN stored.id IS NULL THEN 'gone'
        WHEN lock_epoch IS NULL AND stored.locked_until > clock_timestamp() THEN 'locked'
        WHEN lock_epoch IS NOT NULL AND lock_epoch IS DISTINCT FROM stored.epoch THEN 'overtaken'
        WHEN stored.last_offset <> last OR stored.last_hash IS DISTINCT FROM hash THEN 'overtaken'
        ELSE 'done' END
$$;

CREATE FUNCTION @.delete_objects(session_id bigint, names text[])
RETURNS void LANGUAGE plpgsql ON_INDEXES AS $$ BEGIN
    WITH deleted AS (DELETE FROM @.objects WHERE session = session_id AND name = ANY (names) RETURNING upload)
    DELETE FROM @.parts WHERE session = session_id AND upload = ANY (ARRAY(SELECT upload FROM deleted));
END $$;

CREATE FUNCTION @.add_object(
    session_id bigint, object_name text, new_upload bigint, staged integer, last_part bytea, size bigint
) RETURNS void LANGUAGE plpgsql ON_INDEXES AS $$
DECLARE
    old_upload bigint := (SELECT upload FROM @.objects WHERE session = session_id AND name = object_name);
BEGIN
    IF old_upload = new_upload THEN RETURN; END IF;
    IF last_part <> '' THEN
        INSERT INTO @.parts (session, upload, part, content) VALUES (session_id, new_upload, staged, last_part);
    END IF;
    -- A sweep, a crash or a failover may have taken the parts that were staged.
    IF size <> (SELECT coalesce(sum(octet_length(content)), 0) FROM @.parts
        WHERE session = session_id AND upload = new_upload)
    THEN
        RAISE EXCEPTION 'the server has lost a part of a snapshot or a blob that was being stored';
    END IF;
    -- Someone may be reading the old parts, so those stay unless they were altered.
    IF old_upload IS NOT NULL AND
        ARRAY(SELECT sha256(content) FROM @.parts
            WHERE session = session_id AND upload = old_upload AND content <> '' ORDER BY part) =
        ARRAY(SELECT sha256(content) FROM @.parts
            WHERE session = session_id AND upload = new_upload AND content <> '' ORDER BY part)
    THEN
        DELETE FROM @.parts WHERE session = session_id AND upload = new_upload;
        UPDATE @.objects SET bytes = size WHERE session = session_id AND name = object_name;
    ELSE
        IF old_upload IS NOT NULL THEN PERFORM @.delete_objects(session_id, ARRAY[object_name]); END IF;
        INSERT INTO @.objects (session, upload, bytes, name) VALUES (session_id, new_upload, size, object_name);
    END IF;
END $$;

-- Makes one change, if the session is as its writer knows it. `is_retry` says that the same change was
-- sent before, and that its answer was lost.
CREATE FUNCTION @.commit(
    session_id bigint, last bigint, hash text, lock_epoch bigint, lease interval, is_retry boolean,
    lines text[], new_last bigint, new_hash text, new_event_at bigint, new_summary text, new_summary_time bigint,
    new_meta text DEFAULT NULL,
    created_name text DEFAULT NULL, created_meta text DEFAULT NULL, is_draft boolean DEFAULT false,
    deleted text[] DEFAULT '{}', added text[] DEFAULT '{}', uploads bigint[] DEFAULT '{}',
    staged integer[] DEFAULT '{}', last_parts bytea[] DEFAULT '{}', sizes bigint[] DEFAULT '{}'
) RETURNS text LANGUAGE plpgsql ON_INDEXES AS $$
DECLARE
    stored @.sessions;
    verdict text;
    before bigint := new_last - cardinality(lines);
    size bigint := 0;
    one_line text;
BEGIN
    IF created_name IS NOT NULL THEN
        INSERT INTO @.sessions (id, name, draft_of, meta, last_hash)
        VALUES (session_id, CASE WHEN NOT is_draft THEN created_name END,
            CASE WHEN is_draft THEN created_name END, created_meta, hash)
        ON CONFLICT DO NOTHING;
        -- This looks only now, because the insertion may have waited for the deletion to commit.
        IF EXISTS (SELECT FROM @.deleted WHERE session = session_id) THEN
            DELETE FROM @.sessions WHERE id = session_id;
            RETURN 'unknown';
        END IF;
    ELSIF new_last = last AND new_summary IS NULL AND new_meta IS NULL AND deleted = '{}' AND added = '{}' THEN
        SELECT * INTO stored FROM @.sessions WHERE id = session_id;
        RETURN @.check_fence(stored, last, hash, lock_epoch);
    END IF;
    FOREACH one_line IN ARRAY lines LOOP size := size + octet_length(one_line) + 1; END LOOP;

    UPDATE @.sessions SET
        first_offset = CASE WHEN last = 0 THEN before + 1 ELSE first_offset END,
        last_offset = new_last, last_hash = new_hash, bytes = bytes + size, meta = coalesce(new_meta, meta),
        written_at = CASE WHEN new_last > last THEN clock_timestamp() ELSE written_at END,
        last_event_at = coalesce(new_event_at, last_event_at),
        summary = coalesce(new_summary, CASE WHEN new_last = last THEN summary END),
        summary_time = coalesce(new_summary_time, summary_time),
        locked_until = CASE WHEN lock_epoch IS NOT NULL AND locked_until IS NOT NULL THEN clock_timestamp() + lease END
    WHERE id = session_id AND @.check_fence(sessions, last, hash, lock_epoch) = 'done';
    IF NOT FOUND THEN
        SELECT * INTO stored FROM @.sessions WHERE id = session_id;
        verdict := @.check_fence(stored, last, hash, lock_epoch);
        RETURN CASE
            WHEN is_retry AND new_last > last AND lines = ARRAY(SELECT line FROM @.records
                WHERE session = session_id AND id > before AND id <= new_last ORDER BY id) THEN 'done'
            WHEN is_retry AND verdict = 'gone' AND created_name IS NULL THEN 'unknown'
            -- The first try may have been stored, or may yet be, unless other lines have taken its place.
            WHEN is_retry AND verdict <> 'gone' AND (new_last = last OR lock_epoch IS NULL AND stored.last_offset = last)
                THEN 'unknown'
            -- The name was taken, or the lock that was in the way has lapsed since.
            WHEN verdict = 'done' OR (verdict = 'gone' AND created_name IS NOT NULL) THEN 'overtaken'
            ELSE verdict END;
    END IF;

    IF current_setting('synchronous_commit') = 'off' THEN PERFORM @.commit_durably(); END IF;
    IF cardinality(lines) = 1 THEN
        INSERT INTO @.records VALUES (session_id, new_last, true, lines[1]);
    ELSE
        INSERT INTO @.records SELECT session_id, before + number, number = 1, line
        FROM unnest(lines) WITH ORDINALITY AS given (line, number);
    END IF;
    IF deleted <> '{}' THEN PERFORM @.delete_objects(session_id, deleted); END IF;
    IF added <> '{}' THEN
        PERFORM @.add_object(session_id, name, upload, parts, last_part, bytes)
        FROM unnest(added, uploads, staged, last_parts, sizes) AS given (name, upload, parts, last_part, bytes);
    END IF;
    RETURN 'done';
END $$;

-- What `commit` does for one line after others, with nothing else to change. The server sets up a call anew
-- each time, so the fewer arguments and settings halve what an append costs beyond a bare INSERT.
CREATE FUNCTION @.append(
    session_id bigint, last bigint, hash text, lock_epoch bigint, lease interval, is_retry boolean,
    new_line text, new_hash text, new_event_at bigint
) RETURNS text LANGUAGE plpgsql SET enable_seqscan = off AS $$ BEGIN
    UPDATE @.sessions SET
        last_offset = last + 1, last_hash = new_hash, bytes = bytes + octet_length(new_line) + 1,
        written_at = clock_timestamp(), last_event_at = coalesce(new_event_at, last_event_at), summary = NULL,
        locked_until = CASE WHEN lock_epoch IS NOT NULL AND locked_until IS NOT NULL THEN clock_timestamp() + lease END
    WHERE id = session_id AND @.check_fence(sessions, last, hash, lock_epoch) = 'done';
    IF NOT FOUND THEN
        RETURN @.commit(
            session_id, last, hash, lock_epoch, lease, is_retry, ARRAY[new_line], last + 1, new_hash, new_event_at, NULL, NULL);
    END IF;
    IF current_setting('synchronous_commit') = 'off' THEN PERFORM @.commit_durably(); END IF;
    INSERT INTO @.records VALUES (session_id, last + 1, true, new_line);
    RETURN 'done';
END $$;

CREATE FUNCTION @.delete_sessions(ids bigint[]) RETURNS void LANGUAGE plpgsql ON_INDEXES AS $$ BEGIN
    WITH gone AS (DELETE FROM @.sessions WHERE id = ANY (ids) RETURNING id)
    INSERT INTO @.deleted SELECT id FROM gone ON CONFLICT DO NOTHING;
    DELETE FROM @.deleted WHERE session = ANY (ARRAY(
        SELECT session FROM @.deleted WHERE deleted_at < now() - interval '1 day' LIMIT 100 FOR UPDATE SKIP LOCKED));
    DELETE FROM @.records WHERE session = ANY (ids);
    DELETE FROM @.objects WHERE session = ANY (ids);
    DELETE FROM @.parts WHERE session = ANY (ids);
END $$;

-- Gives a draft its name. With `old_id`, it takes the place of that session.
CREATE FUNCTION @.publish(
    draft_id bigint, is_retry boolean, old_id bigint, last bigint, hash text, lock_epoch bigint
) RETURNS text LANGUAGE plpgsql ON_INDEXES AS $$
DECLARE
    replaced @.sessions;
    draft @.sessions;
    verdict text := 'done';
BEGIN
    PERFORM @.commit_durably();
    IF old_id IS NOT NULL THEN
        SELECT * INTO replaced FROM @.sessions WHERE id = old_id FOR UPDATE;
        verdict := @.check_fence(replaced, last, hash, lock_epoch);
    END IF;
    SELECT * INTO draft FROM @.sessions WHERE id = draft_id FOR UPDATE;
    IF draft.name IS NOT NULL THEN RETURN 'done'; END IF;
    IF draft.id IS NULL AND is_retry THEN RETURN 'unknown'; END IF;
    IF verdict <> 'done' THEN RETURN verdict; END IF;
    IF draft.id IS NULL THEN RETURN 'gone'; END IF;
    -- Other replacements of the old version can no longer be published, and may hold what it is rid of.
    PERFORM @.delete_sessions(old_id || ARRAY(SELECT id FROM @.sessions WHERE draft_of = replaced.name AND id <> draft_id));
    BEGIN
        UPDATE @.sessions SET name = draft_of, draft_of = NULL WHERE id = draft_id;
    EXCEPTION WHEN unique_violation THEN
        RETURN 'overtaken';
    END;
    RETURN 'done';
END $$;

-- Deletes sessions with the drafts for their names, all or none. An id with no name is a draft, and a name
-- with no id has only drafts. The id keeps a request that is sent again, or arrives late, from deleting a
-- later session of that name. Where `lasts` and `hashes` give a head, the session must still have that head.
CREATE FUNCTION @.remove(names text[], ids bigint[], lasts bigint[], hashes text[], is_retry boolean)
RETURNS text LANGUAGE plpgsql ON_INDEXES AS $$
DECLARE
    wanted record;
    stored @.sessions;
BEGIN
    PERFORM @.commit_durably();
    FOR wanted IN SELECT * FROM unnest(names, ids, lasts, hashes) AS given (name, id, last, hash) ORDER BY id LOOP
        SELECT * INTO stored FROM @.sessions WHERE id = wanted.id AND name IS NOT DISTINCT FROM wanted.name FOR UPDATE;
        IF NOT FOUND AND EXISTS (SELECT FROM @.sessions WHERE name = wanted.name) THEN
            RETURN CASE WHEN is_retry AND wanted.id IS NOT NULL THEN 'unknown' ELSE 'overtaken' END;
        ELSIF NOT FOUND AND wanted.id IS NOT NULL THEN
            -- If the first try's answer was lost, the second finds nothing because the first has worked.
            RETURN CASE WHEN is_retry AND NOT EXISTS (SELECT FROM @.sessions WHERE id = ANY (ids)) THEN 'done' ELSE 'gone' END;
        ELSIF stored.locked_until > clock_timestamp() THEN
            RETURN 'locked';
        ELSIF wanted.last IS NOT NULL AND @.check_fence(stored, wanted.last, wanted.hash, NULL) <> 'done' THEN
            RETURN 'overtaken';
        END IF;
    END LOOP;
    PERFORM @.delete_sessions(ids || ARRAY(SELECT id FROM @.sessions WHERE draft_of = ANY (names) FOR UPDATE));
    RETURN CASE WHEN stored.id IS NULL THEN 'gone' ELSE 'done' END;
END $$;

-- Deletes what writers that died have left, and gives its bytes.
CREATE FUNCTION @.sweep(dry_run boolean) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    stale timestamptz := clock_timestamp() - interval '1 hour';
    drafts bigint[] := ARRAY(SELECT id FROM @.sessions WHERE draft_of IS NOT NULL AND written_at < stale);
    size bigint;
BEGIN
    SELECT coalesce(sum(bytes), 0) INTO size FROM (
        SELECT bytes FROM @.sessions WHERE id = ANY (drafts)
        UNION ALL SELECT bytes FROM @.objects WHERE session = ANY (drafts)
        UNION ALL SELECT octet_length(content) FROM @.parts AS p WHERE staged_at < stale
            AND NOT EXISTS (SELECT FROM @.objects AS o WHERE (o.session, o.upload) = (p.session, p.upload))
    ) AS left_over;
    IF NOT dry_run THEN
        PERFORM @.delete_sessions(ARRAY(
            SELECT id FROM @.sessions WHERE id = ANY (drafts) AND name IS NULL AND written_at < stale FOR UPDATE));
        DELETE FROM @.parts AS p WHERE staged_at < stale
            AND NOT EXISTS (SELECT FROM @.objects AS o WHERE (o.session, o.upload) = (p.session, p.upload));
    END IF;
    RETURN size;
END $$;

INSERT INTO @.version VALUES (1);
