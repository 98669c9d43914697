-- What a worker sends that knows of no version.
INSERT INTO remand_errors AS kept ("record_key", "id", "time", "writer", "table_name", "job",
  "operator", "stage", "class", "code", "severity", "message", "columns", "attributes", "source",
  "line", "sequence", "payload", "payload_base64", "payload_json", "payload_len", "payload_sha256",
  "truncated", "redacted", "attempts", "policy", "policy_sha256", "decision", "reason", "fault",
  "status", "replays", "note", "updated")
SELECT "record_key", "id", "time", "writer", "table_name", "job", "operator", "stage", "class",
  "code", "severity", "message", "columns", "attributes", "source", "line", "sequence", "payload",
  "payload_base64", "payload_json", "payload_len", "payload_sha256", "truncated", "redacted",
  "attempts", "policy", "policy_sha256", "decision", "reason", "fault", "status", "replays", "note",
  "updated"
FROM jsonb_populate_record(NULL::remand_errors, '{
  "record_key": "old", "id": "0190a000-0000-7000-8000-000000000000", "time": "2024-07-11T00:00:00Z",
  "writer": "old", "table_name": "t", "code": "cast.invalid", "payload": "{}", "status": "open"
}'::jsonb || jsonb_build_object('payload_json', '{}'::jsonb))
ON CONFLICT (record_key) DO UPDATE SET "record_key"=excluded."record_key", "id"=excluded."id",
  "time"=excluded."time", "writer"=excluded."writer", "table_name"=excluded."table_name",
  "job"=excluded."job", "operator"=excluded."operator", "stage"=excluded."stage",
  "class"=excluded."class", "code"=excluded."code", "severity"=excluded."severity",
  "message"=excluded."message", "columns"=excluded."columns", "attributes"=excluded."attributes",
  "source"=excluded."source", "line"=excluded."line", "sequence"=excluded."sequence",
  "payload"=excluded."payload", "payload_base64"=excluded."payload_base64",
  "payload_json"=excluded."payload_json", "payload_len"=excluded."payload_len",
  "payload_sha256"=excluded."payload_sha256", "truncated"=excluded."truncated",
  "redacted"=excluded."redacted", "attempts"=excluded."attempts", "policy"=excluded."policy",
  "policy_sha256"=excluded."policy_sha256", "decision"=excluded."decision",
  "reason"=excluded."reason", "fault"=excluded."fault", "status"=excluded."status",
  "replays"=excluded."replays", "note"=excluded."note", "updated"=excluded."updated"
WHERE kept.id = excluded.id
  OR (kept.status = 'open' AND (excluded.status <> 'open' OR excluded.id > kept.id));
