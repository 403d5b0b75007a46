//! The parsers of sampling and walk options, which torch passes as a dict from names to values.
//!
//! A new option is one more arm of a `match` here, and needs no new schema. The schemas that list
//! options as arguments go through the same parsers.

use tch::Tensor;

use super::ffi::{self, Value};
use super::registry::Arguments;
use super::value::FromValue;
use crate::cpu::time::Window;
use crate::cuda;
use crate::graph::direction::Direction;
use crate::neighbor::options::{HopTime, SampleOptions, TimeOptions};
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::memory;
use crate::runtime::tensor::{Array, matrix_shape};
use crate::walk::options::WalkOptions;

/// The argument of a schema that is read as a [`SampleOptions`] or a [`WalkOptions`].
pub(super) const OPTIONS: &str = "Dict(str, Any)? options=None";

/// Collects options one at a time, in any order.
pub(super) trait Parser: Default {
    type Options;

    fn set(&mut self, name: &str, value: &Value) -> Result<()>;

    /// Checks the options that depend on each other.
    fn finish(self) -> Result<Self::Options>;

    /// Parses a dict, or `None` for the defaults.
    fn parse_dict(dict: &Value) -> Result<Self::Options> {
        let mut parser = Self::default();
        if !ffi::is_none(dict) {
            let items = ffi::to_items(dict)?;
            for at in (0..ffi::depth(&items)).step_by(2) {
                let name = String::from_value(ffi::peek(&items, at)?)?;
                parser.set_unless_none(&name, ffi::peek(&items, at + 1)?)?;
            }
        }
        parser.finish()
    }

    /// Parses the next arguments of a call as the options that have these names.
    fn parse_arguments(arguments: &mut Arguments<'_>, names: &[&str]) -> Result<Self::Options> {
        let mut parser = Self::default();
        for name in names {
            parser.set_unless_none(name, arguments.next_value()?)?;
        }
        parser.finish()
    }

    fn set_unless_none(&mut self, name: &str, value: &Value) -> Result<()> {
        if ffi::is_none(value) {
            return Ok(());
        }
        self.set(name, value).map_err(|error| error.within(format!("option '{name}'")))
    }
}

fn read<T: FromValue>(value: &Value) -> Result<T> {
    T::from_value(value)
}

/// The time options wait here until the attribute that they belong to is known.
#[derive(Default)]
pub(super) struct SampleParser {
    options: SampleOptions,
    time: Option<String>,
    times: Option<Vec<Option<Tensor>>>,
    latest: bool,
    window: Option<Window>,
    hop_time: HopTime,
}

impl Parser for SampleParser {
    type Options = SampleOptions;

    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        let options = &mut self.options;
        match name {
            "replace" => options.replace = read(value)?,
            "labor" => options.labor = read(value)?,
            "weight" => options.weight = read(value)?,
            "seed" => options.seed = read(value)?,
            "disjoint" => options.disjoint = read(value)?,
            "direction" => options.direction = read(value)?,
            "induced" => options.induced = read(value)?,
            "edge_scale" => options.edge_scale = read(value)?,
            "exclude" => *options = excluding(std::mem::take(options), read(value)?)?,
            "time" => self.time = read(value)?,
            "times" if ffi::is_tensor(value) => self.times = Some(vec![read(value)?]),
            "times" => self.times = read(value)?,
            "latest" => self.latest = read(value)?,
            "window" => self.window = read(value)?,
            "hop_time" => self.hop_time = read(value)?,
            _ => return Err(error!("sampling has no such option")),
        }
        Ok(())
    }

    fn finish(self) -> Result<SampleOptions> {
        let Self { options, time, times, latest, window, hop_time } = self;
        let Some(attribute) = time else {
            ensure!(
                times.is_none() && !latest && window.is_none(),
                "times, latest and window need time, the name of the attribute that holds the times"
            );
            ensure!(
                hop_time == HopTime::Seed,
                "hop_time needs time, the name of the attribute that holds the times"
            );
            return Ok(options);
        };
        let times: Vec<_> = times.iter().flatten().map(Option::as_ref).collect();
        let time = TimeOptions { latest, window, hop_time, ..TimeOptions::new(attribute) };
        Ok(options.time(time.typed_times(&times)))
    }
}

/// Each list has an edge type, sources and destinations. The sources may have a second row, with
/// the one seed that each pair is hidden from.
fn excluding(options: SampleOptions, lists: Vec<(usize, Tensor, Tensor)>) -> Result<SampleOptions> {
    lists.iter().try_fold(options, |options, (edge_type, src, dst)| {
        Ok(match matrix_shape("src", src) {
            Ok((2, _)) => options.exclude_for(*edge_type, (&src.f_get(0)?, dst), &src.f_get(1)?),
            _ => options.exclude(*edge_type, src, dst),
        })
    })
}

impl FromValue for Direction {
    fn from_value(value: &Value) -> Result<Self> {
        read::<String>(value)?.parse()
    }
}

impl FromValue for HopTime {
    fn from_value(value: &Value) -> Result<Self> {
        match read::<String>(value)?.as_str() {
            "seed" => Ok(Self::Seed),
            "edge" => Ok(Self::Edge),
            other => Err(error!("it must be 'seed' or 'edge', not '{other}'")),
        }
    }
}

impl FromValue for Window {
    fn from_value(value: &Value) -> Result<Self> {
        if !ffi::is_int(value) {
            return read(value).map(Self::Real);
        }
        let length: i64 = read(value)?;
        Ok(u64::try_from(length).map_or(Self::Real(length as f64), Self::Whole))
    }
}

impl FromValue for SampleOptions {
    fn from_value(value: &Value) -> Result<Self> {
        SampleParser::parse_dict(value)
    }
}

impl Parser for WalkOptions {
    type Options = Self;

    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        match name {
            "weight" => self.weight = read(value)?,
            "p" => self.p = read(value)?,
            "q" => self.q = read(value)?,
            "termination_prob" if !ffi::is_tensor(value) => self.termination_prob = read(value)?,
            "termination_prob" | "stepwise_termination_prob" => {
                self.stepwise = Some(stepwise_chances(read(value)?)?);
            }
            "time" => self.time = read(value)?,
            "times" => self.times = Some(read::<Tensor>(value)?.into()),
            "restart_prob" => self.restart_prob = read(value)?,
            "seed" => self.seed = read(value)?,
            _ => return Err(error!("walks have no such option")),
        }
        Ok(())
    }

    fn finish(self) -> Result<Self> {
        Ok(self)
    }
}

fn stepwise_chances(chances: Tensor) -> Result<Vec<f64>> {
    let chances = if cuda::is_cuda(&chances) { cuda::on_host(&chances)? } else { chances };
    let array = Array::vector("termination_prob", &chances)?;
    if !array.is_floating() {
        return Err(array.wrong_dtype("floating"));
    }
    let column = array.column()?;
    memory::collect((0..array.len()).map(|step| column.real(step)))
}

impl FromValue for WalkOptions {
    fn from_value(value: &Value) -> Result<Self> {
        Self::parse_dict(value)
    }
}
