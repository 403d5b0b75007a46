//! The parser of the dict that says how negatives are drawn, or gives them.

use tch::Tensor;

use super::ffi::{self, Value};
use super::options::Parser;
use super::value::FromValue;
use crate::link::Targets;
use crate::link::negatives::options::{Corrupt, Negatives};
use crate::link::relations::Relations;
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::tensor::Shared;

/// The argument of a schema that is read as a [`Wanted`].
pub(super) const NEGATIVES: &str = "Dict(str, Any) negatives";

/// The negatives that a caller asks for.
#[derive(Default)]
pub(super) struct Wanted {
    drawn: Negatives,
    /// Whether any option for drawing was given, and whether `k` was.
    is_drawn: bool,
    has_count: bool,
    /// For each list of targets.
    candidates: Option<Vec<Tensor>>,
    /// The attribute of relations, those of the one list of targets, and each relation's inverse.
    relation: Option<String>,
    relations: Option<Tensor>,
    inverses: Option<Tensor>,
}

impl Wanted {
    pub(super) fn uniform(count: i64) -> Result<Self> {
        Ok(Self { drawn: Negatives::new(as_count(count)?), ..Self::default() })
    }

    /// Gives the targets their candidates and relations, if there are any.
    pub(super) fn apply<'a>(
        self,
        mut targets: Vec<Targets<'a>>,
    ) -> Result<(Vec<Targets<'a>>, Negatives)> {
        if let Some(candidates) = self.candidates {
            let (given, lists) = (candidates.len(), targets.len());
            ensure!(given == lists, "candidates has {given} entries, but targets has {lists}");
            targets =
                targets.into_iter().zip(&candidates).map(|(it, own)| it.candidates(own)).collect();
        }
        let relations = named_relations(self.relation, self.relations)?;
        for targets in &mut targets {
            (targets.relations, targets.inverses) =
                (relations.clone(), self.inverses.as_ref().map(Shared::of));
        }
        Ok((targets, self.drawn))
    }
}

pub(super) fn named_relations(
    attribute: Option<String>,
    ids: Option<Tensor>,
) -> Result<Option<Relations>> {
    ensure!(
        attribute.is_some() == ids.is_some(),
        "give both relation, the name of an edge attribute, and relations, a value of it for each \
         source"
    );
    Ok(attribute.zip(ids).map(|(attribute, ids)| Relations::new(attribute, &ids)))
}

fn as_count(count: i64) -> Result<usize> {
    ensure!(count >= 0, "negatives must be 0 or more, not {count}");
    Ok(count as usize)
}

/// A list, or one tensor in place of a list of one.
fn listed<T: FromValue>(value: &Value) -> Result<Vec<T>> {
    if ffi::is_tensor(value) { Ok(vec![T::from_value(value)?]) } else { Vec::from_value(value) }
}

impl Parser for Wanted {
    type Options = Self;

    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        self.is_drawn |= !["candidates", "relation", "relations", "inverses"].contains(&name);
        let drawn = &mut self.drawn;
        match name {
            "k" => drawn.count = as_count(i64::from_value(value)?)?,
            "weight" => {
                let each = listed::<Option<Tensor>>(value)?.into_iter().enumerate();
                drawn.weights = each.filter_map(|(at, it)| Some((at, it?.into()))).collect();
            }
            "historical" => drawn.historical = f64::from_value(value)?,
            "shared" => drawn.shared = bool::from_value(value)?,
            "corrupt" => {
                drawn.corrupt = match String::from_value(value)?.as_str() {
                    "dst" => Corrupt::Dst,
                    "src" => Corrupt::Src,
                    "both" => Corrupt::Both,
                    other => {
                        return Err(error!("it must be 'dst', 'src' or 'both', not '{other}'"));
                    }
                }
            }
            "candidates" => self.candidates = Some(listed(value)?),
            "relation" => self.relation = FromValue::from_value(value)?,
            "relations" => self.relations = FromValue::from_value(value)?,
            "inverses" => self.inverses = FromValue::from_value(value)?,
            _ => return Err(error!("negatives have no such option")),
        }
        self.has_count |= name == "k";
        Ok(())
    }

    fn finish(self) -> Result<Self> {
        ensure!(
            if self.candidates.is_some() { !self.is_drawn } else { self.has_count },
            "negatives needs either k, with any other options for drawing, or candidates alone"
        );
        Ok(self)
    }
}

impl FromValue for Wanted {
    fn from_value(value: &Value) -> Result<Self> {
        Self::parse_dict(value)
    }
}
