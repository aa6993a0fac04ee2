//! The values of answers, and when two are equal.

use num_complex::Complex64;

/// Stands for `\infty`, which an overflow must not equal.
pub const INFINITY: f64 = 1e150;

/// What an answer comes to at one point.
#[derive(Clone, Debug)]
pub enum Value {
    Number(Complex64),
    /// A tuple, an interval or a matrix, with its brackets.
    Ordered([char; 2], Vec<Value>),
    /// Solutions, a set, or the parts of a union.
    Unordered(Vec<Value>),
}

impl Value {
    /// The number, if it is only one.
    pub fn as_number(&self) -> Option<Complex64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Unordered(items) if items.len() == 1 => items[0].as_number(),
            _ => None,
        }
    }

    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Number(one), Self::Number(other)) => match one.norm().max(other.norm()) {
                size if size < 1e12 => (one - other).norm() <= 1e-13 * size,
                // Past this, rounding would make different whole numbers equal.
                size => one == other && (size < 9e15 || size == INFINITY),
            },
            (Self::Ordered(brackets, ones), Self::Ordered(others_brackets, others)) => {
                brackets == others_brackets
                    && ones.len() == others.len()
                    && ones.iter().zip(others).all(|(one, other)| one.is(other))
            }
            (Self::Unordered(ones), Self::Unordered(others)) => {
                let count =
                    |all: &[Self], item: &Self| all.iter().filter(|other| other.is(item)).count();
                ones.len() == others.len()
                    && ones.iter().all(|one| count(others, one) == count(ones, one).max(1))
            }
            _ => false,
        }
    }
}
