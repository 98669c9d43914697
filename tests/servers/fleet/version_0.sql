-- The fleet's table as it was made before it had a version.
CREATE TABLE remand_errors ("record_key" text PRIMARY KEY, "id" uuid NOT NULL UNIQUE, "time"
  timestamptz NOT NULL, "writer" text, "table_name" text, "job" text, "operator" text, "stage" text,
  "class" text, "code" text, "severity" text, "message" text, "columns" jsonb, "attributes" jsonb,
  "source" text, "line" numeric, "sequence" numeric, "payload" text, "payload_base64" text,
  "payload_json" jsonb, "payload_len" numeric, "payload_sha256" text, "truncated" boolean,
  "redacted" boolean, "attempts" bigint, "policy" text, "policy_sha256" text, "decision" text,
  "reason" text, "fault" text, "status" text, "replays" bigint, "note" text, "updated" timestamptz);
