//! One command's work on each of its files.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

use super::checkpoint::{Checkpoint, Load, Spent};
use super::input::InputFile;
use super::likeness::Likeness;
use super::lost::LostRows;
use super::options::{IfLoaded, LoadOptions, Watcher};
use super::repeats::Repeats;
use super::result::FileOutcome;
use super::resume::{Situation, Start};
use super::source::{FileSource, OpenFile};
use super::take_back;
use super::verdict::Verdict;
use crate::delivery::reading::new_id;
use crate::delivery::{Counts, Job, LOADED_AGAIN, Mode, TakeUpDue, drain};
use crate::error::{Error, Result};
use crate::feed::{RepeatedContent, RepeatedName};

/// How often a file that is all or nothing starts again after an outage of the sink.
const RESTARTS: u32 = 3;

pub(super) struct Run<'a, 'j> {
    id: String,
    config: u64,
    /// Such a budget forgets, and the checkpoint does not say when it was spent.
    has_budget_window: bool,
    pub(super) job: &'a mut Job<'j>,
    options: LoadOptions<'a>,
    watcher: &'a mut dyn Watcher,
    due: TakeUpDue<'a>,
    verdict: Verdict,
    repeats: Repeats,
    /// The files that a dry run has been through, since it keeps no checkpoints.
    tried: HashSet<String>,
    /// The files that were loaded before, by whether the sink has been emptied or replaced since.
    passed_over: [Vec<String>; 2],
}

impl<'a, 'j> Run<'a, 'j> {
    pub(super) fn new(
        job: &'a mut Job<'j>,
        options: LoadOptions<'a>,
        watcher: &'a mut dyn Watcher,
        due: TakeUpDue<'a>,
    ) -> Result<Self> {
        let (id, config, (verdict, repeats, passed_over)) =
            (new_id(), config_hash(job)?, Default::default());
        let settings = job.section.config.explain(&job.section.table)?;
        let has_budget_window = settings.iter().any(|it| it.key == "budget.window");
        Ok(Run {
            id,
            config,
            has_budget_window,
            job,
            options,
            watcher,
            due,
            verdict,
            repeats,
            tried: HashSet::new(),
            passed_over,
        })
    }

    pub(super) fn load_file(&mut self, file: &InputFile) -> Result<FileOutcome> {
        if !self.job.section.feed.all_or_nothing {
            return self.try_file(file);
        }
        let (before, mut restarts) = (self.job.counts, 0);
        loop {
            self.job.renew_budget()?;
            let ended = self.try_file(file);
            if ended.is_err() {
                self.job.undo(&before)?;
            }
            if !matches!(ended, Err(Error::Undone)) || file.size.is_none() || restarts == RESTARTS {
                return ended;
            }
            self.watcher.note(&format!("{}: the sink failed, so the file starts again", file.name));
            self.job.counts = Counts { retried: self.job.counts.retried, ..before };
            restarts += 1;
        }
    }

    fn try_file(&mut self, file: &InputFile) -> Result<FileOutcome> {
        let (name, content) = (&file.name, file.content()?);
        let Some((mut start, lost)) = self.find_start(file, &content.hash)? else {
            return Ok(FileOutcome::AlreadyLoaded);
        };
        if start.is_fresh() && self.is_skipped_repeat(file, &content.hash)? {
            return self.remember_repeat(name, &content.hash, start).map(|()| FileOutcome::Repeat);
        }
        self.watcher.started(name, file.size);
        let open = OpenFile::new(
            self.job,
            file.clone(),
            content.clone(),
            &start.load,
            self.watcher,
            self.due,
        )?;
        if lost.is_none() {
            file.require_records(self.job.section)?;
        }
        let superseded = take_back::rows(self.job, &open, &start, self.watcher)?;
        if !self.has_budget_window {
            // The failures of lost rows are about to be counted again.
            let (Spent { failures, records, .. }, again) = (start.load.spent, lost.as_ref());
            let failures = failures.saturating_sub(again.map_or(0, LostRows::listed));
            self.job.table.resume_budget(failures, records);
        }
        if let Some(lost) = lost {
            let made = lost.recover(self.job, file, &open.from, start.line)?;
            let caveat = lost.caveat().map(|caveat| format!("; {caveat}")).unwrap_or_default();
            self.watcher.note(&format!("{name}: made {made} of its error rows again{caveat}"));
        }

        start.load.run.clone_from(&self.id);
        // A pipe cannot be read again, so its lines would serve nobody.
        start.load.recorded.take_if(|_| file.size.is_none());
        let (read_before, second_header) = (self.job.counts.read, open.second_header);
        // Due rows would commit the open transaction.
        let due: TakeUpDue<'_> =
            if self.job.section.feed.all_or_nothing { &mut |_, _| Ok(()) } else { self.due };
        let mut source = FileSource::start(self.job, open, start, superseded, self.watcher)?;
        drain(self.job, &mut source, due, None)?;
        let (records, flaw) = (source.records(), source.flaw());
        flaw.map_or(Ok(()), |flaw| Err(Error::Verdict(format!("{name}: {flaw}"))))?;
        self.job.errors.dismiss(source.superseded.rows(), LOADED_AGAIN)?;
        if self.job.mode == Mode::DryRun && file.size.is_some() {
            self.tried.insert(name.clone());
        }
        self.verdict.loaded(name, &source.load, self.job.counts.read - read_before);
        self.verdict.second_header = second_header.map(|line| (name.clone(), line));
        match records {
            0 => self
                .watcher
                .note(&format!("{name} has no records; to refuse such input, set min_records")),
            _ => self.repeats.add(name, &content.hash),
        }
        Ok(FileOutcome::Loaded)
    }

    fn is_skipped_repeat(&mut self, file: &InputFile, hash: &str) -> Result<bool> {
        if file.size.is_none() || self.options.if_loaded == IfLoaded::Force {
            return Ok(false);
        }
        let Some(other) = self.repeats.find(self.job, &file.name, hash)? else { return Ok(false) };
        let same = format!("{} has the same bytes as {other}, which is already loaded", file.name);
        let (is_skipped, sequel) = match self.job.section.feed.repeated_content {
            RepeatedContent::Load => (false, "loading it too, as repeated_content is not \"skip\""),
            RepeatedContent::Skip => (true, "skipping it, though --force loads it"),
            RepeatedContent::Refuse => {
                return Err(Error::Verdict(format!("{same}; --force loads it")));
            }
        };
        self.watcher.note(&format!("{same}; {sequel}"));
        Ok(is_skipped)
    }

    /// So that it stays passed over when the file that it repeats is replaced.
    fn remember_repeat(&mut self, name: &str, hash: &str, start: Start) -> Result<()> {
        if self.job.mode == Mode::DryRun {
            return Ok(());
        }
        take_back::attempt(self.job, name, hash, &start)?;
        let load = Load { supersedes: None, ..start.load };
        let json = Checkpoint::of_repeat(hash, load, self.job.engine.sync()?).to_json(name)?;
        self.job.commit_alone(&Checkpoint::key(&self.job.section.table, name), &json)
    }

    /// Says which files were passed over, and fails if every record failed.
    pub(super) fn finish(self) -> Result<()> {
        let sinks = [
            ["", ""],
            [
                ", but its sink has been emptied or replaced since",
                ", but their sink has been emptied or replaced since",
            ],
        ];
        for (files, [its, their]) in self.passed_over.iter().zip(sinks) {
            match &files[..] {
                [] => {}
                [name] => self.watcher.note(&format!("{name} is already loaded{its}; --force loads it again")),
                [first, .., last] => self.watcher.note(&format!(
                    "{} files, from {first} to {last}, are already loaded{their}; --force loads them again",
                    files.len()
                )),
            }
        }
        self.verdict.judge(&self.id)
    }

    /// Where to start, with the rows to recover first; `None` if there is nothing to do.
    fn find_start(
        &mut self,
        file: &InputFile,
        content: &str,
    ) -> Result<Option<(Start, Option<LostRows>)>> {
        let name = &*file.name;
        if self.tried.contains(name) && self.options.if_loaded != IfLoaded::Force {
            return Ok(None);
        }
        let Some((last, is_detached)) = self.last_checkpoint(file)? else {
            return Ok(Some((Start::fresh(self.config), None)));
        };
        last.followup.apply(&self.job.table, &self.job.errors)?;
        let situation = Situation {
            file: name,
            likeness: Likeness::of(file, content, &last, self.job.section)?,
            options: self.options,
            names_repeat: self.job.section.feed.repeated_name == RepeatedName::New,
            upserts: self.job.section.upsert.is_some(),
            is_all_or_nothing: self.job.section.feed.all_or_nothing,
            config: self.config,
            is_detached,
        };
        let start = situation.plan(&last)?;
        let lost = self.lost_rows(name, &last, start.as_ref())?;
        if let Some(start) = start.or(lost.as_ref().map(|_| situation.go_past_the_end(&last))) {
            start.note.iter().for_each(|note| self.watcher.note(note));
            return Ok(Some((start, lost)));
        }
        self.passed_over[usize::from(is_detached)].push(name.to_owned());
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
        // A dry run's store knows nothing of earlier runs.
        if (is_whole && !recover)
            || self.job.mode == Mode::DryRun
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
