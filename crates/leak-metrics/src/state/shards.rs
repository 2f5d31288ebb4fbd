//! Which traces a state holds.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use leak_core::source::{JobError, Source};
use leak_core::store::{Damage, Header, Kind, Reader, Writer, fingerprint};
use leak_core::{Error, Result, Sample, with_traces};

/// Rows `first..end` of the traces with this fingerprint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Shard {
    traces: u64,
    first: u64,
    end: u64,
}

#[derive(Clone, Debug)]
pub struct Shards {
    positions: Vec<usize>,
    /// Sorted, and neither touching nor overlapping.
    shards: Vec<Shard>,
}

impl Shards {
    /// A source is known by its first values, so that a copy or a renamed file is the same source.
    pub fn of_rows(
        source: &dyn Source,
        rows: Range<usize>,
        positions: &[usize],
    ) -> Result<Self, JobError> {
        const VALUES: usize = 1 << 16;
        let head = source.read(
            0..source.traces().min(VALUES.div_ceil(source.samples()).max(16)),
            0..source.samples(),
        )?;
        let traces = with_traces!(&head, head => fingerprint(|sink| head.iter().flatten().for_each(|value| sink(&value.widen().to_le_bytes()))));
        Ok(Self {
            positions: positions.to_vec(),
            shards: vec![Shard { traces, first: rows.start as u64, end: rows.end as u64 }],
        })
    }

    pub fn of_board(fingerprint: u64, traces: u64, samples: usize) -> Self {
        Self {
            positions: (0..samples).collect(),
            shards: vec![Shard { traces: fingerprint, first: 0, end: traces }],
        }
    }

    pub fn positions(&self) -> &[usize] {
        &self.positions
    }

    pub fn joined(&self, other: &Self) -> Result<Self> {
        Damage::Other("choice of samples").unless(self.positions == other.positions)?;
        let mut all = [&self.shards[..], &other.shards[..]].concat();
        all.sort_unstable();
        let mut shards: Vec<Shard> = Vec::with_capacity(all.len());
        for shard in all {
            match shards
                .last_mut()
                .filter(|last| last.traces == shard.traces && last.end >= shard.first)
            {
                Some(last) if last.end == shard.first => last.end = shard.end,
                Some(last) => {
                    return Err(Error::Duplicate {
                        first: shard.first,
                        end: shard.end.min(last.end),
                    });
                }
                None => shards.push(shard),
            }
        }
        Ok(Self { positions: self.positions.clone(), shards })
    }

    /// Also notes how many `records` follow, so that a file cut between two is noticed.
    pub fn save(&self, records: usize, sink: &mut dyn FnMut(&[u8])) {
        Writer::record(
            &Header::new(Kind::SHARDS, 0, [0, self.positions.len(), self.shards.len(), records]),
            sink,
            |writer| {
                self.positions.iter().for_each(|&position| writer.count(position as u64));
                self.shards
                    .iter()
                    .flat_map(|shard| [shard.traces, shard.first, shard.end])
                    .for_each(|number| writer.count(number));
            },
        );
    }

    pub fn load(input: &mut &[u8]) -> Result<(Self, usize)> {
        let (Header { sizes: [_, samples, count, records], .. }, mut reader) = Reader::new(input)?;
        let positions =
            (0..samples).map(|_| Ok(reader.count()? as usize)).collect::<Result<_>>()?;
        let shard =
            |_| Ok(Shard { traces: reader.count()?, first: reader.count()?, end: reader.count()? });
        let shards = (0..count).map(shard).collect::<Result<_>>()?;
        reader.check_seal()?;
        Ok((Self { positions, shards }, records))
    }
}
