//! One command's work on its files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use remand::Origin;
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

use super::checkpoint::{Checkpoint, Spent};
use super::input::InputFile;
use super::likeness::Likeness;
use super::lost::LostRows;
use super::options::{IfLoaded, LoadOptions, Watcher};
use super::resume::{Situation, Start};
use super::source::{FileSource, OpenFile};
use super::supersede::EarlierRows;
use super::verdict::Verdict;
use crate::delivery::reading::new_id;
use crate::delivery::{Job, TakeUpDue, drain};
use crate::error::{Error, Result};

pub(crate) fn load(
    job: &mut Job<'_>,
    files: &[PathBuf],
    options: LoadOptions<'_>,
    watcher: &mut dyn Watcher,
    due: TakeUpDue<'_>,
) -> Result<()> {
    let (id, config, verdict) = (new_id(), config_hash(job)?, Verdict::default());
    let settings = job.section.config.explain(&job.section.table)?;
    let has_budget_window = settings.iter().any(|it| it.key == "budget.window");
    let mut run = Run { id, config, has_budget_window, job, options, watcher, due, verdict };
    files.iter().try_for_each(|path| run.load_file(path)).and_then(|()| run.judge())
}

struct Run<'a, 'j> {
    id: String,
    config: u64,
    /// Such a budget forgets, and the checkpoint does not say when it was spent.
    has_budget_window: bool,
    job: &'a mut Job<'j>,
    options: LoadOptions<'a>,
    watcher: &'a mut dyn Watcher,
    due: TakeUpDue<'a>,
    verdict: Verdict,
}

impl Run<'_, '_> {
    fn load_file(&mut self, path: &Path) -> Result<()> {
        let file = InputFile::new(path, self.job.section)?;
        let content = file.content()?;
        let Some((mut start, lost)) = self.find_start(&file, &content.hash)? else { return Ok(()) };
        let name = file.name.clone();
        self.watcher.started(&name, file.size);
        let open = OpenFile::new(self.job, file, content, &start.load, self.watcher, self.due)?;
        self.take_rows_back(&open, &start)?;
        if !self.has_budget_window {
            // The failures of lost rows are about to be counted again.
            let (Spent { failures, records, .. }, again) = (start.load.spent, lost.as_ref());
            let failures = failures.saturating_sub(again.map_or(0, LostRows::listed));
            self.job.table.resume_budget(failures, records);
        }
        if let Some(lost) = lost {
            let made = lost.recover(self.job, &open.file, &open.from, start.line)?;
            let caveat = lost.caveat().map(|caveat| format!("; {caveat}")).unwrap_or_default();
            self.watcher.note(&format!("{name}: made {made} of its error rows again{caveat}"));
        }

        start.load.run.clone_from(&self.id);
        // A pipe cannot be read again, so its lines would serve nobody.
        start.load.recorded.take_if(|_| open.file.size.is_none());
        let read_before = self.job.counts.read;
        let mut source = FileSource::start(self.job, open, start, self.watcher)?;
        drain(self.job, &mut source, self.due, None)?;
        self.verdict.loaded(&name, &source.load, self.job.counts.read - read_before);
        Ok(())
    }

    /// Where to start, with the rows to recover first; `None` if there is nothing to do.
    fn find_start(
        &mut self,
        file: &InputFile,
        content: &str,
    ) -> Result<Option<(Start, Option<LostRows>)>> {
        let name = &*file.name;
        let Some((last, is_detached)) = self.last_checkpoint(file)? else {
            return Ok(Some((Start::fresh(self.config), None)));
        };
        last.followup.apply(&self.job.table, &self.job.errors)?;
        let situation = Situation {
            file: name,
            likeness: Likeness::of(file, content, &last, self.job.section)?,
            options: self.options,
            upserts: self.job.section.upsert.is_some(),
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
        self.verdict.passed_over(name, &last, self.job).map(|()| None)
    }

    /// The checkpoint, and whether the sink has been emptied or replaced since.
    fn last_checkpoint(&mut self, file: &InputFile) -> Result<Option<(Checkpoint, bool)>> {
        let key = Checkpoint::key(&self.job.section.table, &file.name);
        if file.size.is_none() {
            return self.follow_up_pipe(&key).map(|()| None);
        }
        let Some(saved) = self.job.with_sink(|sink| sink.saved(&key))? else {
            return Ok(None);
        };
        match Checkpoint::read(&saved, &file.name) {
            Err(_) if self.options.if_loaded == IfLoaded::Force => Ok(None),
            last => Ok(Some((last?, saved.is_detached))),
        }
    }

    /// Does what the last pipe's commit left to do, without claiming a key that others may share.
    fn follow_up_pipe(&mut self, key: &str) -> Result<()> {
        for (_, saved) in self.job.with_sink(|sink| sink.saved_under(key))? {
            if let Ok(last) = Checkpoint::read(&saved, key) {
                last.followup.apply(&self.job.table, &self.job.errors)?;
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
        let is_whole = self.job.engine.knows(last.synced.unwrap_or(last.mark))?;
        if (is_whole && !recover)
            || start.is_some_and(|it| it.is_fresh() && it.load.supersedes.is_some())
        {
            return Ok(None);
        }
        let lost = LostRows::find(self.job, name, last)?;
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
            self.job.table.rewind(mark, Some(Origin::line(&file.name, line)))?;
        }
        let Some((load, which)) = &start.supersedes else { return Ok(()) };
        let (dismissed, open) = EarlierRows { job: self.job, file, load }.dismiss(*which, from)?;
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
fn config_hash(Job { section, table, .. }: &Job<'_>) -> Result<u64> {
    #[derive(Deserialize)]
    struct File {
        load: BTreeMap<String, serde_json::Value>,
    }
    let File { load } = section.config.executor_settings()?;
    let settings = section.config.explain(&section.table)?;
    let settings: Vec<_> =
        settings.iter().filter(|it| !it.is_default()).map(|it| (&it.key, &it.value)).collect();
    let status = table.status();
    let module = Some(status.policy_sha256).filter(|_| !status.policy.starts_with("builtin:"));
    let all = serde_json::json!([load.get(&section.table), settings, module]);
    Ok(xxh3_64(all.to_string().as_bytes()))
}
