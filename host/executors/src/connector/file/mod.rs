//! `remand load`: files or standard input, exactly once across kills and second runs.
//!
//! All that is known of a file's earlier runs is in its `checkpoint`. `likeness` compares the file
//! with that, `resume` says where to start, and `reader` goes on from there.

mod checkpoint;
mod likeness;
mod lost;
mod options;
mod reader;
mod resume;
mod sample;
mod supersede;
mod verdict;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use remand::{Engine, Origin, Table};
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

pub(crate) use checkpoint::Checkpoint;
pub use options::{IfLoaded, LoadOptions, Watcher};
pub(crate) use reader::BATCH_SIZE;

use self::checkpoint::Spent;
use self::likeness::Likeness;
use self::lost::LostRows;
use self::reader::{FileSource, OpenFile};
use self::resume::{Situation, Start};
use self::supersede::EarlierRows;
use self::verdict::Verdict;
use crate::deliver::{Counts, Delivery};
use crate::error::{Error, Result};
use crate::input_file::InputFile;
use crate::pipeline::Pipeline;
use crate::saved::new_id;
use crate::sink::Mode;

/// How a load went.
#[derive(Debug)]
pub struct Loaded {
    /// What this run settled.
    pub counts: Counts,
    /// Why it stopped early, or that every record failed.
    pub result: Result<()>,
}

/// Loads `files` in order; `-` is standard input.
pub fn load(
    engine: &Engine,
    pipeline: &Pipeline,
    files: &[PathBuf],
    options: LoadOptions<'_>,
    watcher: &mut dyn Watcher,
) -> Result<Loaded> {
    // A mistyped name is better found before the first file is loaded.
    files.iter().try_for_each(|path| InputFile::check(path, pipeline))?;
    let delivery = pipeline.delivery(engine, Mode::Write, options.job, "load")?;
    let (id, config) = (new_id(), config_hash(pipeline, &delivery.table)?);
    let has_budget_window =
        pipeline.config.explain(&pipeline.table)?.iter().any(|it| it.key == "budget.window");
    let verdict = Verdict::default();
    let mut run =
        Run { id, config, has_budget_window, pipeline, delivery, options, watcher, verdict };
    let result = files.iter().try_for_each(|path| run.load_file(path)).and_then(|()| run.judge());
    Ok(Loaded { counts: run.delivery.counts, result })
}

/// One command's work on its files.
struct Run<'a> {
    id: String,
    config: u64,
    /// Such a budget forgets, and the checkpoint does not say when it was spent.
    has_budget_window: bool,
    pipeline: &'a Pipeline,
    delivery: Delivery<'a>,
    options: LoadOptions<'a>,
    watcher: &'a mut dyn Watcher,
    verdict: Verdict,
}

impl Run<'_> {
    fn load_file(&mut self, path: &Path) -> Result<()> {
        let (pipeline, engine) = (self.pipeline, self.delivery.engine);
        let file = InputFile::new(path, pipeline)?;
        let content = file.content()?;
        let Some((mut start, lost)) = self.find_start(&file, &content.hash)? else { return Ok(()) };
        let name = file.name.clone();
        self.watcher.started(&name, file.size);
        let open = OpenFile::new(engine, pipeline, (file, content), &start.load, self.watcher)?;
        self.take_rows_back(&open, &start)?;
        if !self.has_budget_window {
            // The failures of lost rows are about to be counted again.
            let (Spent { failures, records, .. }, again) = (start.load.spent, lost.as_ref());
            let failures = failures.saturating_sub(again.map_or(0, LostRows::listed));
            self.delivery.table.resume_budget(failures, records);
        }
        if let Some(lost) = lost {
            let loaded = (start.line, &*pipeline.versioned_key());
            let made = lost.recover(&self.delivery, &open.file, &open.from, loaded)?;
            let caveat = lost.caveat().map(|caveat| format!("; {caveat}")).unwrap_or_default();
            self.watcher.note(&format!("{name}: made {made} of its error rows again{caveat}"));
        }

        start.load.run.clone_from(&self.id);
        // A pipe cannot be read again, so its lines would serve nobody.
        start.load.recorded.take_if(|_| open.file.size.is_none());
        let read_before = self.delivery.counts.read;
        let mut source = FileSource::start(engine, pipeline, open, start, self.watcher)?;
        self.delivery.drain(&mut source)?;
        self.verdict.loaded(&name, source.load(), self.delivery.counts.read - read_before);
        Ok(())
    }

    /// Where to start, with the rows to recover first; `None` if there is nothing to do.
    fn find_start(
        &mut self,
        file: &InputFile,
        content: &str,
    ) -> Result<Option<(Start, Option<LostRows>)>> {
        let (name, table) = (&*file.name, &*self.pipeline.table);
        let Some((last, is_detached)) = self.last_checkpoint(file)? else {
            return Ok(Some((Start::fresh(self.config), None)));
        };
        last.followup.apply(&self.delivery.table, &self.delivery.errors)?;
        let situation = Situation {
            file: name,
            likeness: Likeness::of(file, content, &last, self.pipeline)?,
            options: self.options,
            upserts: self.pipeline.upsert().is_some(),
            config: self.config,
            is_detached,
        };
        let start = situation.plan(&last)?;
        let lost = self.lost_rows(name, &last, start.as_ref())?;
        if let Some(start) = start.or(lost.as_ref().map(|_| situation.go_past_the_end(&last))) {
            start.note.iter().for_each(|note| self.watcher.note(note));
            return Ok(Some((start, lost)));
        }
        let gone =
            if is_detached { ", but its sink has been emptied or replaced since" } else { "" };
        self.watcher.note(&format!("{name} is already loaded{gone}; --force loads it again"));
        let loaded = (&last.load, last.place.records);
        self.verdict.passed_over(name, loaded, (&self.delivery.errors, table)).map(|()| None)
    }

    /// The checkpoint, and whether the sink has been emptied or replaced since.
    fn last_checkpoint(&mut self, file: &InputFile) -> Result<Option<(Checkpoint, bool)>> {
        let key = Checkpoint::key(&self.pipeline.table, &file.name);
        if file.size.is_none() {
            return self.follow_up_pipe(&key).map(|()| None);
        }
        let Some(saved) = self.delivery.with_sink(|sink| sink.saved(&key))? else {
            return Ok(None);
        };
        match Checkpoint::read(&saved, &file.name) {
            Err(_) if self.options.if_loaded == IfLoaded::Force => Ok(None),
            last => Ok(Some((last?, saved.is_detached))),
        }
    }

    /// Does what the last pipe's commit left to do, without claiming a key that others may share.
    fn follow_up_pipe(&mut self, key: &str) -> Result<()> {
        for (_, saved) in self.delivery.with_sink(|sink| sink.saved_under(key))? {
            if let Ok(last) = Checkpoint::read(&saved, key) {
                last.followup.apply(&self.delivery.table, &self.delivery.errors)?;
            }
        }
        Ok(())
    }

    /// The rows to recover. Without `--recover`, a store that has lost some is only reported.
    fn lost_rows(
        &mut self,
        name: &str,
        last: &Checkpoint,
        start: Option<&Start>,
    ) -> Result<Option<LostRows>> {
        let LoadOptions { recover, if_loaded, .. } = self.options;
        let is_whole = self.delivery.engine.knows(last.synced.unwrap_or(last.mark))?;
        if (is_whole && !recover)
            || start.is_some_and(|it| it.is_fresh() && it.load.supersedes.is_some())
        {
            return Ok(None);
        }
        let lost = LostRows::find(&mut self.delivery, name, last)?;
        let Some(problem) = lost.problem() else { return Ok(None) };
        let advice = match start {
            Some(start) if start.is_fresh() => {
                "they are of the file that was under this name before"
            }
            _ if recover => return Ok(Some(lost)),
            Some(_) if if_loaded != IfLoaded::Continue => {
                return Err(Error::Mismatch(format!(
                    "{name}: {problem}; --recover makes them again from the file and goes on, and \
                     --continue goes on without them"
                )));
            }
            _ => "--recover makes them again from the file",
        };
        self.watcher.note(&format!("{name}: {problem}; {advice}"));
        Ok(None)
    }

    /// Clears away the rows of records that will be read again, which a replay would send twice.
    fn take_rows_back(
        &mut self,
        OpenFile { file, from, .. }: &OpenFile,
        start: &Start,
    ) -> Result<()> {
        if let Some((mark, line)) = start.rewind {
            self.delivery.table.rewind(mark, Some(Origin::line(&file.name, line)))?;
        }
        let Some((load, which)) = &start.supersedes else { return Ok(()) };
        let errors = &self.delivery.errors;
        let earlier = EarlierRows { pipeline: self.pipeline, errors, file, load };
        let (dismissed, open) = earlier.dismiss(*which, from)?;
        let mut note = |note: String| self.watcher.note(&format!("{}: {note}", file.name));
        if dismissed > 0 {
            note(format!("dismissed {dismissed} open rows of its last load"));
        } else if start.leaves_cut_record {
            note(format!(
                "line {} was loaded before it was whole, and is now loaded again; unless the policy \
                 dropped its cut form, that is still in the sink, so remove it there",
                start.line
            ));
        }
        if open > 0 && start.is_fresh() {
            note(format!(
                "{open} rows of the last file under this name stay open; dismiss them if this one \
                 has their records"
            ));
        }
        Ok(())
    }

    fn judge(&self) -> Result<()> {
        match self.verdict.failure() {
            None => Ok(()),
            Some((_, run)) if run == self.id => Err(Error::Verdict(
                "every record failed; does the config describe this file?".into(),
            )),
            Some((file, _)) => Err(Error::Verdict(format!(
                "every record failed when {file} was loaded; replay or dismiss its rows, or load it \
                 again with --force"
            ))),
        }
    }
}

/// Changes with all that decides the fate of the table's records, and not with comments or releases.
fn config_hash(pipeline: &Pipeline, table: &Table) -> Result<u64> {
    #[derive(Deserialize)]
    struct File {
        load: BTreeMap<String, serde_json::Value>,
    }
    let File { load } = pipeline.config.executor_settings()?;
    let settings = pipeline.config.explain(&pipeline.table)?;
    let settings: Vec<_> =
        settings.iter().filter(|it| !it.is_default()).map(|it| (&it.key, &it.value)).collect();
    let status = table.status();
    let module = Some(status.policy_sha256).filter(|_| !status.policy.starts_with("builtin:"));
    let all = serde_json::json!([load.get(&pipeline.table), settings, module]);
    Ok(xxh3_64(all.to_string().as_bytes()))
}
