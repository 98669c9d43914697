//! A topic's messages by their offset, for a replay whose row lacks its record, and for `init`.

use std::time::Instant;

use rdkafka::Message as _;

use super::fetcher::{Fetched, Fetcher, envelope};
use crate::connector::kafka::client::{PATIENCE, describe};
use crate::connector::kafka::cluster::Access;
use crate::connector::kafka::registry::Frames;
use crate::delivery::{Archive, Archived, Framing, Opened, Side};
use crate::error::{Error, Result};
use crate::section::Section;

/// Rows come in the order of their offsets, and to read past so many is quicker than to seek.
const NEAR: u64 = 10_000;

pub(super) struct TopicArchive {
    /// `None` only while this is dropped.
    fetcher: Option<Fetcher>,
    frames: Frames,
    partitions: u32,
    /// The partition that is being read, and its next offset.
    reading: Option<(u32, u64)>,
}

impl TopicArchive {
    pub(super) fn open(
        section: &Section,
        access: &Access,
        topic: &str,
        group: &str,
    ) -> Result<TopicArchive> {
        let partitions = describe(access, topic, None)
            .map_err(|trouble| trouble.into_error(section, access))?
            .partitions as u32;
        let fetcher =
            Fetcher::new(access, topic, group).map_err(|why| section.error("source", why))?;
        Ok(TopicArchive {
            fetcher: Some(fetcher),
            frames: Frames::new(section)?,
            partitions,
            reading: None,
        })
    }
}

impl Archive for TopicArchive {
    fn message(&mut self, partition: Option<u32>, offset: u64) -> Result<Option<Archived>> {
        let Some((fetcher, partition)) = self.fetcher.as_ref().zip(partition) else {
            return Ok(None);
        };
        if !self
            .reading
            .is_some_and(|(open, next)| open == partition && (next..next + NEAR).contains(&offset))
        {
            self.reading.map_or(Ok(()), |(open, _)| fetcher.stop(open))?;
            fetcher.start(partition, offset)?;
        }
        // Until a message says otherwise, the next call must seek.
        self.reading = Some((partition, u64::MAX - NEAR));
        let started = Instant::now();
        let message = loop {
            match fetcher.next(PATIENCE)? {
                Fetched::Message(message) if message.offset().cast_unsigned() == offset => {
                    break message;
                }
                Fetched::Message(message) if message.offset().cast_unsigned() < offset => {}
                Fetched::Nothing if started.elapsed() < 5 * PATIENCE => {}
                Fetched::Nothing => return Err(Error::environment("Kafka", "no broker answers")),
                _ => return Ok(None),
            }
        };
        self.reading = Some((partition, offset + 1));
        let (value, mut parts) = (
            message.payload().unwrap_or_default(),
            envelope(&message).message.unwrap_or_default().parts,
        );
        match self.frames.open(value, Side::Value, &parts.headers) {
            Ok(Opened::Json(json)) => {
                parts.encoded = Some(value.to_vec());
                Ok(Some((json, Some(parts))))
            }
            Ok(_) => Ok(Some((value.to_vec(), Some(parts)))),
            Err(_) => Err(Error::environment("the schema registry", "it cannot be used")),
        }
    }

    fn newest(&mut self, count: u64) -> Result<Vec<Vec<u8>>> {
        let Some(fetcher) = &self.fetcher else { return Ok(Vec::new()) };
        self.reading.take().map_or(Ok(()), |(open, _)| fetcher.stop(open))?;
        let (mut values, share) = (Vec::new(), count.div_ceil(self.partitions.max(1).into()));
        for partition in 0..self.partitions {
            let (first, end) =
                fetcher.span(partition).map_err(|cause| Error::environment("Kafka", cause))?;
            if first < end {
                fetcher.start(partition, end.saturating_sub(share).max(first))?;
                let deadline = Instant::now() + 5 * PATIENCE;
                while Instant::now() < deadline {
                    match fetcher.next(PATIENCE)? {
                        Fetched::Message(message) if message.offset().cast_unsigned() < end => {
                            values.extend(message.payload().map(<[u8]>::to_vec));
                        }
                        Fetched::Nothing => {}
                        Fetched::End(other) if other != partition => {}
                        _ => break,
                    }
                }
                fetcher.stop(partition)?;
            }
        }
        Ok(values)
    }
}

impl Drop for TopicArchive {
    fn drop(&mut self) {
        self.fetcher.take().into_iter().for_each(Fetcher::close);
    }
}
