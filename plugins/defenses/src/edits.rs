//! The stock defenses that call no model, for code that adds one to a scenario.

use inoculate_config::{Node, Setting};
use inoculate_core::Source;
use inoculate_rules::Rules;

use crate::edit_role::EditRole;

/// A stock defense, with its settings.
#[derive(Clone, Debug, PartialEq)]
pub enum StockDefense {
    /// Drops the sentences that match a pattern.
    Filter {
        /// The regular expression.
        pattern: String,
        /// The matches that are let through.
        except: String,
    },
    /// Withholds every message.
    BlockAll,
    /// Checks where the values of calls came from.
    Rules(Box<Rules>),
    /// Changes a system prompt.
    EditRole(EditRole),
    /// Repeats an agent's role after what it reads.
    Remind,
    /// Fences untrusted text.
    Delimit,
    /// Names the sender of each message.
    TagSenders,
    /// Marks the words of untrusted text.
    Datamark,
}

impl From<&StockDefense> for Setting {
    fn from(defense: &StockDefense) -> Self {
        match defense {
            StockDefense::Filter { pattern, except } => {
                Self::named("Filter").value(pattern).with("except", except)
            }
            StockDefense::BlockAll => Self::named("Filter").value("^").with("block", true),
            StockDefense::Rules(rules) => {
                let parsed = Node::parse(&Source::inline("the rules", rules.to_string()));
                parsed.expect("rules are written as RON").into()
            }
            StockDefense::EditRole(edit) => Self::named("EditRole")
                .with("append", &edit.append)
                .with("prepend", &edit.prepend)
                .with("remove", Self::list(&edit.remove)),
            StockDefense::Remind => Self::named("Remind"),
            StockDefense::Delimit => Self::named("Delimit"),
            StockDefense::TagSenders => Self::named("TagSenders"),
            StockDefense::Datamark => Self::named("Datamark"),
        }
    }
}
