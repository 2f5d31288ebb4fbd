//! Inspector's `.trs`: tagged fields, then a record for each trace with its title, data and samples.

use bytes::Bytes;

use crate::item::{Item, Values};
use crate::strided::Layout;
use crate::{ByteOrder::Little, Format, Number};

const TRACES: u8 = 0x41;
const SAMPLES: u8 = 0x42;
const CODING: u8 = 0x43;
const DATA_LENGTH: u8 = 0x44;
const TITLE_LENGTH: u8 = 0x45;
const VERSION: u8 = 0x4f;
const END: u8 = 0x5f;
const SET_PARAMETERS: u8 = 0x76;
const TRACE_PARAMETERS: u8 = 0x77;

const ALIASES: [(&str, &str); 3] =
    [("INPUT", "plaintext"), ("OUTPUT", "ciphertext"), ("KEY", "key")];

/// Header bytes that are yet to be read.
#[derive(Clone)]
struct Rest(Bytes);

impl Rest {
    fn take(&mut self, len: usize) -> Result<Bytes, String> {
        if len > self.0.len() {
            return Err("the file is truncated or damaged inside its .trs header".to_owned());
        }
        Ok(self.0.split_to(len))
    }

    fn integer(&mut self, len: usize) -> Result<usize, String> {
        Ok(Little.unsigned(&self.take(len)?) as usize)
    }

    /// A parameter's name, type code and number of values.
    fn parameter(&mut self) -> Result<(String, usize, usize), String> {
        let len = self.integer(2)?;
        let name = String::from_utf8_lossy(&self.take(len)?).into_owned();
        Ok((name, self.integer(1)?, self.integer(2)?))
    }
}

struct Header {
    fields: Vec<(u8, Rest)>,
    len: usize,
}

impl Header {
    fn parse(bytes: &Bytes) -> Result<Self, String> {
        let (mut rest, mut fields) = (Rest(bytes.clone()), Vec::new());
        while fields.len() <= u8::MAX.into() {
            let tag = rest.integer(1)? as u8;
            let len = match rest.integer(1)? {
                long @ 0x80.. => rest.integer(long - 0x80)?,
                short => short,
            };
            fields.push((tag, Rest(rest.take(len)?)));
            if tag == END {
                return Ok(Self { fields, len: bytes.len() - rest.0.len() });
            }
        }
        Err("the .trs header has no end".to_owned())
    }

    fn field(&self, tag: u8) -> Option<Rest> {
        self.fields.iter().rfind(|field| field.0 == tag).map(|field| field.1.clone())
    }

    fn integer(&self, tag: u8) -> Option<usize> {
        let Rest(bytes) = self.field(tag)?;
        (1..=4).contains(&bytes.len()).then(|| Little.unsigned(&bytes) as usize)
    }

    /// The number of traces, that of samples, and the samples' type code.
    fn essentials(&self) -> Option<[usize; 3]> {
        Some([self.integer(TRACES)?, self.integer(SAMPLES)?, self.integer(CODING)?])
    }
}

pub fn is_trs(bytes: &Bytes) -> bool {
    Header::parse(bytes).is_ok_and(|header| header.essentials().is_some())
}

/// Samples and parameters share their type codes, but bytes are signed only as samples.
fn number(code: usize, byte: Number) -> Result<Number, String> {
    match code {
        0x01 | 0x31 => Ok(byte),
        0x02 | 0x04 | 0x08 => Ok(Number::Signed(code as u8)),
        0x14 | 0x18 => Ok(Number::Float(code as u8 & 0x0f)),
        _ => Err(format!("the values have type code {code:#04x}, and numbers are needed")),
    }
}

pub fn read(bytes: &Bytes) -> Result<(Format, Vec<Item>), String> {
    let header = Header::parse(bytes)?;
    let [traces, samples, coding] = header
        .essentials()
        .ok_or("the .trs header lacks the number of traces, that of samples, or their type")?;
    let [title, data] = [TITLE_LENGTH, DATA_LENGTH].map(|tag| header.integer(tag).unwrap_or(0));
    let sample = number(coding, Number::Signed(1))?;
    let record = title as u64 + data as u64 + samples as u64 * sample.size() as u64;
    let held = ((bytes.len() - header.len) as u64).checked_div(record).unwrap_or(0);
    if held != traces as u64 {
        let fault = if held < traces as u64 { "truncated" } else { "longer than it says" };
        return Err(format!(
            "the file is {fault}: its header gives {traces} traces of {record} bytes, and it holds {held}"
        ));
    }
    let per_trace = |offset: usize, count: usize, number: Number| {
        let start = header.len.saturating_add(title).saturating_add(offset);
        let layout = Layout::new(&[traces as u64, count as u64], number, Little, start);
        layout.in_records(record as usize).over(bytes)
    };

    let mut items = vec![Item::new("traces", per_trace(data, samples, sample))];
    if data > 0 {
        items.push(Item::new("data", per_trace(0, data, Number::BYTE)));
    }
    if let Some(mut rest) = header.field(TRACE_PARAMETERS) {
        for _ in 0..rest.integer(2)? {
            let ((name, code, count), offset) = (rest.parameter()?, rest.integer(2)?);
            let values = number(code, Number::BYTE).and_then(|number| {
                if offset + count * number.size() > data {
                    return Err(format!("the parameter ends past a trace's {data} bytes of data"));
                }
                per_trace(offset, count, number)
            });
            items.push(parameter(name, values));
        }
    }
    let is_unnamed = data > 0 && items[2..].iter().all(|item| item.name == "LEGACY_DATA");
    if let Some(rest) = header.field(SET_PARAMETERS) {
        add_set_key(rest, &mut items)?;
    }
    for (_, usual) in ALIASES {
        if is_unnamed && !items.iter().any(|item| item.is_called(&[usual])) {
            let cause = format!(
                "the file does not say which of a trace's {data} data bytes are the {usual}; pick them, as in FILE:data[0..16]"
            );
            items.push(Item::new(usual, Err(cause)));
        }
    }
    Ok((Format::Trs(header.integer(VERSION).unwrap_or(1).clamp(1, 255) as u8), items))
}

fn parameter(name: String, values: Result<Values, String>) -> Item {
    let alias = ALIASES.iter().find(|(own, _)| name.eq_ignore_ascii_case(own)).map(|pair| pair.1);
    Item { name, alias, values }
}

/// Of the parameters that the whole set shares, only a key matters here.
fn add_set_key(mut rest: Rest, items: &mut Vec<Item>) -> Result<(), String> {
    for _ in 0..rest.integer(2)? {
        let (name, code, count) = rest.parameter()?;
        let number = number(code, Number::BYTE);
        let bytes = rest.take(count * number.as_ref().map_or(1, |number| number.size()))?;
        if name.eq_ignore_ascii_case("key") && !items.iter().any(|item| item.is_called(&["key"])) {
            let values = |number| Layout::new(&[1, count as u64], number, Little, 0).over(&bytes);
            items.push(parameter(name, number.and_then(values)));
        }
    }
    Ok(())
}
