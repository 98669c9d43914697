//! What workers tell the fleet beside their rows.

use tokio_postgres::types::Type;

use super::handle::Fleet;
use crate::error::Result;

/// A kind of note. Each has a name and holds JSON.
#[derive(Debug, Clone, Copy)]
pub enum Note {
    /// How a file was read, by its [name](crate::layout_name).
    Layout,
    /// One writer's disagreements.
    Shadow,
}

impl Note {
    fn as_str(self) -> &'static str {
        match self {
            Note::Layout => "layout",
            Note::Shadow => "shadow",
        }
    }
}

impl Fleet {
    /// Returns false if this role has no table for notes.
    pub fn put_note(&mut self, kind: Note, name: &str, json: &str) -> Result<bool> {
        self.call(async |client, schema| {
            if schema.may_write_beside {
                let upsert = format!(
                    "INSERT INTO {} (kind, name, note) VALUES ($1, $2, $3::json) \
                     ON CONFLICT (kind, name) DO UPDATE SET note = excluded.note, updated = now()",
                    schema.notes
                );
                let texts = [kind.as_str(), name, json];
                let [kind, name, json] = texts.each_ref().map(|it| (it as _, Type::TEXT));
                client.execute_typed(&upsert, &[kind, name, json]).await?;
            }
            Ok(schema.may_write_beside)
        })
    }

    /// The JSON of the note with this name, or of every note of the kind.
    pub fn notes(&mut self, kind: Note, name: Option<&str>) -> Result<Vec<String>> {
        self.call(async |client, schema| {
            if !schema.may_read_beside {
                return Ok(Vec::new());
            }
            let select = format!(
                "SELECT note::text FROM {} WHERE kind = $1 AND ($2 IS NULL OR name = $2)",
                schema.notes
            );
            let found = client
                .query_typed(&select, &[(&kind.as_str(), Type::TEXT), (&name, Type::TEXT)])
                .await?;
            Ok(found.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)
        })
    }
}
